//! `AWS_CA_BUNDLE`, which the AWS CLI and the SDK for Go obey, and the SDK for Rust does not.

use std::path::Path;

use aws_sdk_ec2::config::SharedHttpClient;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, ConnectorBuilder};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::input::{self, BadInput};

const VARIABLE: &str = "AWS_CA_BUNDLE";

/// A client that trusts only the authorities in the file, if the variable names one.
pub fn client() -> Result<Option<SharedHttpClient>, BadInput> {
    let Some(path) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) else { return Ok(None) };
    let path = Path::new(&path);
    let bad = |problem: &dyn std::fmt::Display| BadInput::new(VARIABLE, format!("{}: {problem}", path.display()));
    let bundle = input::read_text(path).map_err(|error| BadInput::new(VARIABLE, error))?;
    // The SDK would panic on a certificate that it cannot read.
    let mut roots = rustls::RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(bundle.as_bytes()) {
        roots.add(certificate.map_err(|error| bad(&error))?).map_err(|error| bad(&error))?;
    }
    if roots.is_empty() {
        return Err(bad(&"it holds no certificate in PEM"));
    }
    let store = TrustStore::empty().with_pem_certificate(bundle);
    let context = TlsContext::builder().with_trust_store(store).build().map_err(|error| bad(&error))?;
    // The plain builder would ignore HTTPS_PROXY, and a proxy is what most bundles are for.
    Ok(Some(Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = ConnectorBuilder::default().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
        connector.set_connector_settings(settings.cloned()).set_sleep_impl(components.and_then(|own| own.sleep_impl()));
        connector.proxy_config(ProxyConfig::from_env()).tls_context(context.clone()).build()
    })))
}
