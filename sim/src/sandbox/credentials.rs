//! The keys and the token of one sandbox.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};

/// All but the token are PEM.
pub struct Credentials {
    pub authority: String,
    pub server_certificate: String,
    pub server_key: String,
    /// For etcd and for the API server as its client, since etcd lets in whoever has a certificate of the authority.
    pub etcd_certificate: String,
    pub etcd_key: String,
    pub signing_key: String,
    pub verifying_key: String,
    pub admin_token: String,
}

impl Credentials {
    pub fn generate() -> Result<Self, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Fleetwright sandbox");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        server.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        server.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        let mut etcd = server.clone();
        etcd.distinguished_name.push(DnType::CommonName, "etcd");
        etcd.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        let (server_key, etcd_key, signing_key) = (KeyPair::generate()?, KeyPair::generate()?, KeyPair::generate()?);
        Ok(Self {
            server_certificate: server.signed_by(&server_key, &authority)?.pem(),
            etcd_certificate: etcd.signed_by(&etcd_key, &authority)?.pem(),
            etcd_key: etcd_key.serialize_pem(),
            authority: authority.pem(),
            server_key: server_key.serialize_pem(),
            signing_key: signing_key.serialize_pem(),
            verifying_key: signing_key.public_key_pem(),
            admin_token: format!("{:032x}", rand::random::<u128>()),
        })
    }
}
