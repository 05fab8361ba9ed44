//! TLS, with the certificates that the host trusts.

use std::sync::Arc;

use tokio::{sync::OnceCell, task::spawn_blocking};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{ClientConfig, RootCertStore, crypto::ring, pki_types::ServerName},
};
use toolpen_policy::network::{Endpoint, Host};

use crate::observer::MeteredStream;

#[derive(Default)]
pub(crate) struct Tls(OnceCell<TlsConnector>);

impl Tls {
    pub(crate) async fn secure(
        &self,
        link: MeteredStream,
        to: &Endpoint,
    ) -> Result<TlsStream<MeteredStream>, String> {
        let handshake = async {
            let name = match &to.host {
                Host::Name(name) => ServerName::try_from(name.clone())?,
                Host::Address(address) => ServerName::from(*address),
            };
            let connector = self.0.get_or_try_init(|| async { spawn_blocking(connector).await? });
            Ok(connector.await?.connect(name, link).await?)
        };
        handshake.await.map_err(|why: Failure| {
            let why = why.to_string();
            let remedy = match why.contains("UnknownIssuer") {
                true => "; to trust its issuer, name that certificate in SSL_CERT_FILE",
                false => "",
            };
            format!("TLS with {to} failed: {}{remedy}", why.escape_debug())
        })
    }
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

fn connector() -> Result<TlsConnector, Failure> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        let remedy = "install ca-certificates, or check SSL_CERT_FILE and SSL_CERT_DIR";
        return Err(format!("this host trusts no certificate; {remedy}").into());
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}
