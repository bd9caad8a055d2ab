//! libpq's TLS options.

use std::{path::PathBuf, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::Options;
use crate::domain::{Invalid, invalid, require};

/// The value of `sslrootcert` that stands for this machine's own authorities.
const SYSTEM: &str = "system";

/// Whether and how to encrypt.
pub struct Tls {
    pub mode: SslMode,
    /// TLS is tried after all, if the server refuses plain text.
    pub is_second_choice: bool,
    pub connector: MakeRustlsConnect,
}

/// Takes the TLS options out of a URL's.
pub fn take_options(options: &mut Options) -> Result<Tls, Invalid> {
    let root_file = options.remove("sslrootcert").map(PathBuf::from).or_else(default_root_file);
    let trusts_system = root_file.as_deref() == Some(SYSTEM.as_ref());
    let mode = options.remove("sslmode");
    let mode = mode.as_deref().unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
    require!(!trusts_system || mode == "verify-full", "with the system's `sslrootcert`, `sslmode` must be verify-full");
    let ssl_mode = match mode {
        "disable" | "allow" => SslMode::Disable,
        "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err(invalid!("the value of the database URL's option `sslmode` is not supported")),
    };

    // A file of authorities is checked against in every mode, and no others are trusted beside them.
    let authorities = match root_file.filter(|_| !trusts_system && mode != "disable") {
        Some(file) => Some(certificates("sslrootcert", &file)?),
        None if mode.starts_with("verify") => Some(rustls_native_certs::load_native_certs().certs),
        None => None,
    };
    #[allow(deprecated, reason = "a second provider would double the C code")]
    let provider = Arc::new(ring::default_provider());
    let verifier = Verifier {
        trust: authorities.map(Trust::new),
        checks_name: mode == "verify-full",
        binds_channel: options.get("channel_binding").is_some_and(|binding| binding == "require"),
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports them")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));

    let config = match (options.remove("sslcert"), options.remove("sslkey")) {
        (None, None) => builder.with_no_client_auth(),
        (Some(chain), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable("sslkey", error))?;
            let chain = certificates("sslcert", &chain.into())?;
            builder.with_client_auth_cert(chain, key).map_err(|error| unreadable("sslkey", error))?
        }
        _ => return Err(invalid!("the database URL must have both `sslcert` and `sslkey`, or neither")),
    };
    let is_socket = options.get("host").is_some_and(|hosts| hosts.split(',').all(|host| host.starts_with('/')));
    Ok(Tls {
        mode: if is_socket { SslMode::Disable } else { ssl_mode },
        is_second_choice: mode == "allow" && !is_socket,
        connector: MakeRustlsConnect::new(config),
    })
}

fn default_root_file() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|file| file.exists())
}

fn certificates(option: &str, file: &PathBuf) -> Result<Vec<CertificateDer<'static>>, Invalid> {
    let found = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.map_err(|error| unreadable(option, error))?;
    if found.is_empty() { Err(unreadable(option, "it has no certificate in PEM")) } else { Ok(found) }
}

fn unreadable(option: &str, cause: impl std::fmt::Display) -> Invalid {
    invalid!("cannot use the file that the database URL's `{option}` names: {cause}")
}

#[derive(Debug)]
struct Verifier {
    /// What the server's certificate is checked against. If there is nothing, any certificate will do.
    trust: Option<Trust>,
    checks_name: bool,
    binds_channel: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Trust {
    authorities: RootCertStore,
    /// A server's self-signed certificate may itself be what is trusted.
    certificates: Vec<CertificateDer<'static>>,
}

impl Trust {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(certificates.iter().cloned());
        Self { authorities, certificates }
    }
}

impl Verifier {
    /// Where any certificate will do, so does one whose key cannot be read, such as one of X.509 version 1.
    fn check_signature(
        &self,
        certificate: &CertificateDer<'_>,
        verify: impl FnOnce() -> Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.trust.is_none() && !self.binds_channel && ParsedCertificate::try_from(certificate).is_err() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(Trust { authorities, certificates }) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        if !certificates.contains(certificate) {
            verify_server_cert_signed_by_trust_anchor(&parsed, authorities, intermediates, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_signature(certificate, || verify_tls12_signature(message, certificate, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_signature(certificate, || verify_tls13_signature(message, certificate, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
