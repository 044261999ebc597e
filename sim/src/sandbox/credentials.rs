//! The keys and the token of one sandbox.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};

use super::folder::{Folder, write_private};

pub struct Credentials {
    /// In PEM.
    pub authority: String,
    pub admin_token: String,
}

impl Credentials {
    /// Also writes the files that the control plane reads.
    pub fn generate(folder: &Folder) -> anyhow::Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Fleetwright sandbox");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        server.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        server.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        // For etcd and for the API server as its client, since etcd lets in whoever has a certificate of the authority.
        let mut etcd = server.clone();
        etcd.distinguished_name.push(DnType::CommonName, "etcd");
        etcd.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        let (server_key, etcd_key, signing_key) = (KeyPair::generate()?, KeyPair::generate()?, KeyPair::generate()?);
        let admin_token = format!("{:032x}", rand::random::<u128>());
        for (name, content) in [
            ("ca.crt", authority.pem()),
            ("server.crt", server.signed_by(&server_key, &authority)?.pem()),
            ("server.key", server_key.serialize_pem()),
            ("etcd.crt", etcd.signed_by(&etcd_key, &authority)?.pem()),
            ("etcd.key", etcd_key.serialize_pem()),
            ("signing.key", signing_key.serialize_pem()),
            ("verifying.key", signing_key.public_key_pem()),
            ("tokens.csv", format!("{admin_token},admin,admin,system:masters\n")),
        ] {
            write_private(&folder.state(name), content)?;
        }
        Ok(Self { authority: authority.pem(), admin_token })
    }
}
