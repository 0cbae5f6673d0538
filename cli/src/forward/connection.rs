//! Connections to apps, kept alive between deliveries. Proxy variables never apply here.
//!
//! The pool is our own because a delivery's fate depends on whether its connection had been used before, which
//! hyper-util's client does not tell.

use std::collections::HashMap;
use std::error::Error;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::HOST;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use livewell_protocol::api::Failure;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::Origin;
use super::ack::Acknowledger;
use super::tls::Trust;

/// A connection idle for longer may have been forgotten by a NAT on the way, and would hang.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// A used connection that ends this soon after a request was being closed already.
const CROSSING: Duration = Duration::from_millis(500);

/// Why the app gave no answer.
#[derive(Debug)]
pub struct NoAnswer {
    pub failure: Failure,
    pub error: String,
}

impl NoAnswer {
    pub fn new(failure: Failure, error: impl Into<String>) -> Self {
        Self { failure, error: error.into() }
    }
}

pub struct Connection {
    sender: Sender,
    pub acknowledger: Acknowledger,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

pub struct Pool {
    trust: Trust,
    tls: OnceLock<Result<TlsConnector, rustls::Error>>,
    idle: Mutex<HashMap<Origin, Vec<(Connection, Instant)>>>,
}

impl Pool {
    pub fn new(trust: Trust) -> Self {
        Self { trust, tls: OnceLock::new(), idle: Mutex::default() }
    }

    /// Sends what `request` builds. Give the connection to [`Pool::keep`] once the answer's body has been read.
    pub async fn send(
        &self,
        origin: &Origin,
        request: impl Fn() -> Result<Request<Full<Bytes>>, NoAnswer>,
    ) -> Result<(Response<Incoming>, Connection), NoAnswer> {
        while let Some(mut used) = self.take(origin) {
            if !used.sender.ready().await {
                continue;
            }
            let sent = Instant::now();
            match used.sender.send(origin, request()?).await {
                Ok(response) => return Ok((response, used)),
                // At most one more try, and on a new connection, so that a request which kills its handler is not
                // repeated on every idle one.
                Err(error) if error.is_canceled() || !error.is_parse() && sent.elapsed() < CROSSING => break,
                Err(error) if io_kind(&error) == Some(ErrorKind::ConnectionReset) => break,
                Err(error) => return Err(broken(origin, &error)),
            }
        }
        let request = request()?;
        let mut fresh = self.open(origin).await?;
        let response = fresh.sender.send(origin, request).await.map_err(|error| broken(origin, &error))?;
        Ok((response, fresh))
    }

    pub fn keep(&self, origin: &Origin, connection: Connection) {
        self.idle().entry(origin.clone()).or_default().push((connection, Instant::now()));
    }

    fn take(&self, origin: &Origin) -> Option<Connection> {
        let mut idle = self.idle();
        let kept = idle.get_mut(origin)?;
        kept.drain(..kept.partition_point(|(_, since)| since.elapsed() > MAX_IDLE));
        kept.pop().map(|(connection, _)| connection)
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<Origin, Vec<(Connection, Instant)>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn open(&self, origin: &Origin) -> Result<Connection, NoAnswer> {
        let tcp = dial(origin).await?;
        Ok(Connection { acknowledger: Acknowledger::of(&tcp), sender: self.handshake(origin, tcp).await? })
    }

    async fn handshake(&self, origin: &Origin, tcp: TcpStream) -> Result<Sender, NoAnswer> {
        if !origin.tls {
            return Sender::start(tcp, false).await.map_err(|error| broken(origin, &error));
        }
        let failed = |error: &dyn Error| NoAnswer::new(Failure::Tls, format!("TLS with {origin} failed: {error}"));
        let connector = self.tls.get_or_init(|| self.trust.connector()).as_ref().map_err(|error| failed(error))?;
        let name = ServerName::try_from(origin.host().to_owned()).map_err(|error| failed(&error))?;
        let tls = connector.connect(name, tcp).await.map_err(|error| {
            match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidMessage(_)) => {
                    NoAnswer::new(Failure::Tls, format!("{origin} does not speak TLS; try http:// in the target"))
                }
                _ => failed(&error),
            }
        })?;
        let http2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
        Sender::start(tls, http2).await.map_err(|error| broken(origin, &error))
    }
}

/// Tries each of the host's addresses, so that `localhost` reaches an app on either IP version.
pub async fn dial(origin: &Origin) -> Result<TcpStream, NoAnswer> {
    let (host, port) = (origin.host(), origin.port);
    let addresses: Vec<SocketAddr> = if crate::net::is_localhost(origin.host()) {
        vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
    } else {
        let found = tokio::net::lookup_host((host, port)).await;
        found.map_err(|error| NoAnswer::new(Failure::Dns, format!("cannot find the host {host}: {error}")))?.collect()
    };
    // The first error is the telling one: a later address often fails only for want of IPv6.
    let mut first_error = None;
    for address in addresses {
        match TcpStream::connect(address).await.and_then(|tcp| tcp.set_nodelay(true).map(|()| tcp)) {
            Ok(tcp) => return Ok(tcp),
            Err(error) => first_error = first_error.or(Some(error.kind())),
        }
    }
    let cause = first_error.unwrap_or(ErrorKind::AddrNotAvailable);
    Err(NoAnswer::new(Failure::Refused, format!("cannot connect to {}: {cause}", origin.authority)))
}

impl Sender {
    async fn start(io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, http2: bool) -> hyper::Result<Self> {
        if http2 {
            let (sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(io)).await?;
            tokio::spawn(driver);
            Ok(Self::Http2(sender))
        } else {
            let (sender, driver) = http1::handshake(TokioIo::new(io)).await?;
            tokio::spawn(driver);
            Ok(Self::Http1(sender))
        }
    }

    async fn ready(&mut self) -> bool {
        match self {
            Self::Http1(sender) => sender.ready().await.is_ok(),
            Self::Http2(sender) => sender.ready().await.is_ok(),
        }
    }

    async fn send(&mut self, origin: &Origin, mut request: Request<Full<Bytes>>) -> hyper::Result<Response<Incoming>> {
        match self {
            Self::Http1(sender) => sender.send_request(request).await,
            Self::Http2(sender) => {
                // HTTP/2 carries the host in the URI.
                let host = request.headers_mut().remove(HOST).and_then(|host| host.as_bytes().try_into().ok());
                let mut uri = request.uri().clone().into_parts();
                (uri.scheme, uri.authority) = (Some(http::uri::Scheme::HTTPS), host.or(Some(origin.authority.clone())));
                *request.uri_mut() = Uri::from_parts(uri).expect("it has a scheme, a host and a path");
                sender.send_request(request).await
            }
        }
    }
}

fn io_kind(error: &hyper::Error) -> Option<ErrorKind> {
    error.source()?.downcast_ref::<std::io::Error>().map(std::io::Error::kind)
}

fn broken(origin: &Origin, error: &hyper::Error) -> NoAnswer {
    let cause = match io_kind(error) {
        _ if error.is_parse() && !origin.tls => {
            "its answer is not HTTP/1; if it speaks only TLS or HTTP/2, use https:// in the target".to_owned()
        }
        _ if error.is_incomplete_message() => "it closed the connection".to_owned(),
        Some(kind) => kind.to_string(),
        None => error.to_string(),
    };
    NoAnswer::new(Failure::Broken, format!("no answer from {origin}: {cause}"))
}
