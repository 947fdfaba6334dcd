//! HTTPS, for a scheduler that is not in the same pod.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// The files are read again this often, so that a renewed certificate needs no restart.
const RELOAD: Duration = Duration::from_secs(60);

pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// If given, only clients with a certificate from this authority are served.
    pub client_ca: Option<PathBuf>,
}

impl TlsFiles {
    pub async fn serve(
        self,
        listener: TcpListener,
        routes: Router,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let config = RustlsConfig::from_config(self.load()?);
        let server = axum_server::from_tcp_rustls(listener.into_std()?, config.clone())?;
        let server = server.map(|tls| tls.acceptor(NoDelayAcceptor::new()));
        let reload = async {
            while stop
                .run_until_cancelled(tokio::time::sleep(RELOAD))
                .await
                .is_some()
            {
                match self.load() {
                    Ok(renewed) => config.reload_from_config(renewed),
                    Err(error) => {
                        tracing::warn!(error = format!("{error:#}"), "keeping the last certificate")
                    }
                }
            }
        };
        tokio::select! {
            result = server.serve(routes.into_make_service()) => Ok(result?),
            () = reload => Ok(()),
        }
    }

    fn load(&self) -> anyhow::Result<Arc<ServerConfig>> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(path)?);
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                        .build();
                verifier.with_context(|| path.display().to_string())?
            }
        };
        let key = PrivateKeyDer::from_pem_file(&self.key);
        let key = key.with_context(|| self.key.display().to_string())?;
        let builder = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        let config = builder.with_single_cert(certificates(&self.cert)?, key);
        Ok(config
            .with_context(|| self.cert.display().to_string())?
            .into())
    }
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let chain = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    chain.with_context(|| path.display().to_string())
}
