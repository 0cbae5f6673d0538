//! Starts the relay, and stops it in order.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use livewell_relay::ports::{SystemClock, Wake};
use livewell_relay::{Config, Error, Ports, Relay};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::address::{PublicUrl, local_url};
use crate::alerts::LogAlerts;
use crate::http::{self, Doors, SOCKET_PATH};
use crate::sockets::Sockets;
use crate::{Sqlite, StartError, queue};

/// The pause between sweeps, and between deletions of what has expired.
const CHORE_PAUSE: Duration = Duration::from_secs(5);

/// How long a shutdown waits for the requests under way.
const SHUTDOWN_TIME: Duration = Duration::from_secs(5);

pub struct Options {
    pub bind: SocketAddr,
    pub data_dir: PathBuf,
    /// Where senders and browsers reach the relay, if not at `bind`. It may have a path.
    pub public_url: Option<String>,
    pub admin_key_hash: String,
}

/// A running relay. Dropping it stops it at once, which loses nothing that was answered with a 2xx.
pub struct Server {
    address: SocketAddr,
    relay: Arc<Relay>,
    store: Arc<Sqlite>,
    stop: DropGuard,
    doors: JoinSet<()>,
    chores: JoinSet<()>,
}

impl Server {
    /// Posting alerts needs a default rustls provider to be installed.
    pub async fn start(options: Options) -> Result<Self, StartError> {
        let given_url = options.public_url.as_deref().map(PublicUrl::parse).transpose()?;
        let store = Arc::new(Sqlite::open(&options.data_dir)?);
        let (listener, address) = match listen(options.bind) {
            Ok(bound) => bound,
            Err(cause) => {
                // The caller may try another address, and must find the folder free.
                store.close().await;
                return Err(StartError::Bind { address: options.bind, cause });
            }
        };
        let public = given_url.unwrap_or_else(|| PublicUrl { url: local_url(address), prefix: String::new() });

        let (queue, dispatcher) = queue::channel();
        let sockets = Arc::new(Sockets::default());
        let ports = Ports {
            store: store.clone(),
            blobs: store.clone(),
            queue: Arc::new(queue),
            push: sockets.clone(),
            alerts: Arc::new(LogAlerts),
            clock: Arc::new(SystemClock),
        };
        let config = Config {
            admin_key_hash: options.admin_key_hash,
            public_url: public.url,
            binary_url: None,
            socket_url: SOCKET_PATH.into(),
        };
        let relay = Arc::new(Relay::new(ports, config));
        if let Err(error) = relay.disconnect_all().await {
            tracing::warn!(%error, "could not record the end of the last run's sockets");
        }
        let stopping = CancellationToken::new();
        let doors = Arc::new(Doors::new(relay.clone(), sockets, public.prefix, stopping.clone()));

        let mut chores = JoinSet::new();
        let woken = relay.clone();
        chores.spawn(dispatcher.run(move |reason| wake(woken.clone(), reason)));
        chores.spawn(sweep(relay.clone()));
        chores.spawn(expire(relay.clone(), store.clone()));
        let doors = JoinSet::from_iter([http::accept(listener, doors)]);
        Ok(Self { address, relay, store, stop: stopping.drop_guard(), doors, chores })
    }

    /// The public URL, with no final slash.
    pub fn url(&self) -> &str {
        &self.relay.config().public_url
    }

    /// Where this machine reaches the relay, whatever its public URL is.
    pub fn local_url(&self) -> String {
        local_url(self.address)
    }

    /// Answers the requests under way, closes the sockets and frees the data folder.
    pub async fn shutdown(mut self) {
        drop(self.stop);
        if timeout(SHUTDOWN_TIME, self.doors.join_all()).await.is_err() {
            tracing::warn!("cut connections that had not finished");
        }
        self.chores.shutdown().await;
        self.store.close().await;
    }
}

/// `TcpListener::bind` leaves room for only 128 waiting connections, and a burst past that waits a second.
fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Lets a restart take the port at once. On Windows it would let another program take it.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(4096)?, address))
}

/// Says whether the wake-up is dealt with.
async fn wake(relay: Arc<Relay>, reason: Wake) -> bool {
    let result = relay.wake(reason).await.inspect_err(|error| tracing::warn!(?reason, %error, "a wake-up failed"));
    !matches!(result, Err(Error::Fault(_)))
}

async fn sweep(relay: Arc<Relay>) {
    loop {
        let relay = relay.clone();
        // In a task of its own, so that a panic does not end sweeping.
        let mut round = JoinSet::from_iter([async move { relay.sweep().await }]);
        if let Some(Ok(Err(error))) = round.join_next().await {
            tracing::warn!(%error, "a sweep failed");
        }
        sleep(CHORE_PAUSE).await;
    }
}

async fn expire(relay: Arc<Relay>, store: Arc<Sqlite>) {
    loop {
        if let Err(error) = store.expire(relay.now()).await {
            tracing::warn!(%error, "could not delete what has expired");
        }
        sleep(CHORE_PAUSE).await;
    }
}
