//! `serve`: the relay in this process, on SQLite.

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::Result;
use livewell_local::Server;
use livewell_protocol::key;
use serde_json::json;
use tracing::level_filters::LevelFilter;

use super::keys::new_key;
use crate::Context;
use crate::config::{LOCAL_PROFILE, Login, default_data_dir, env, read_or_create, relay_url};
use crate::stop::Signals;

/// Run a relay on this machine
///
/// The admin key is LIVEWELL_KEY. Without it, one is made on first start, kept in the data folder, and saved as
/// the login called local, so that other commands on this machine need no set-up.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  livewell serve
  livewell serve --bind 0.0.0.0:5483 --data-dir /var/lib/livewell --public-url https://hooks.example.com")]
pub struct Args {
    #[command(flatten)]
    relay: RelayArgs,
    /// What to log on standard error: off, error, warn, info or debug
    #[arg(long, env = "LIVEWELL_LOG", default_value = "info", value_name = "LEVEL")]
    log: LevelFilter,
}

#[derive(clap::Args)]
pub struct RelayArgs {
    /// The relay's address, or only its port; port 0 picks a free one
    #[arg(long, env = "LIVEWELL_BIND", default_value = "127.0.0.1:5483", value_name = "ADDR", value_parser = address)]
    bind: SocketAddr,
    /// Where webhooks are stored [default: livewell in your user data folder]
    #[arg(long, env = "LIVEWELL_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The address that others reach it at, such as that of a TLS proxy in front
    #[arg(long, value_name = "URL", value_parser = relay_url)]
    public_url: Option<String>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let resolved = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    on_loopback.or_else(resolved).ok_or("write a port, or an address and a port such as 0.0.0.0:5483")
}

/// A running relay, and the admin's way in.
pub(super) struct Started {
    pub server: Server,
    pub login: Login,
    /// Tells the person how other commands reach this relay.
    pub access: String,
}

impl RelayArgs {
    pub(super) async fn start(self, ctx: &Context) -> Result<Started> {
        let data_dir = self.data_dir.map_or_else(default_data_dir, Ok)?;
        let (given, key_file) = (env("LIVEWELL_KEY"), data_dir.join("admin.key"));
        let key = given.clone().map_or_else(|| read_or_create(&key_file, new_key), Ok)?;
        let (bind, public_url, admin_key_hash) = (self.bind, self.public_url, key::hash(&key));
        let server = Server::start(livewell_local::Options { bind, data_dir, public_url, admin_key_hash }).await?;
        let login = Login { url: server.local_url(), key };
        let access = match given {
            Some(_) => format!("The admin key is LIVEWELL_KEY. Other commands also need LIVEWELL_URL={}", login.url),
            None => format!("The admin key is in {}. {}", key_file.display(), save(&login, ctx)),
        };
        Ok(Started { server, login, access })
    }
}

/// A relay still serves where nothing can be saved, as in a container with a read-only home.
fn save(login: &Login, ctx: &Context) -> String {
    let saved = ctx.config.edit_logins(|logins| {
        logins.profiles.insert(LOCAL_PROFILE.into(), login.clone());
        logins.usual() == LOCAL_PROFILE
    });
    match saved {
        Ok(true) => "Other commands on this machine are logged in.".into(),
        Ok(false) => format!("You are logged in to another relay, so give other commands --profile {LOCAL_PROFILE}."),
        Err(error) => format!("It could not be saved as a login: {error:#}"),
    }
}

/// Lines of text for a person in a terminal, and JSON for anything else.
pub(super) fn log_to_stderr(level: LevelFilter) {
    let logs = tracing_subscriber::fmt().with_max_level(level).with_writer(io::stderr).log_internal_errors(false);
    if io::stderr().is_terminal() { logs.with_target(false).init() } else { logs.json().flatten_event(true).init() }
}

pub async fn run(args: Args, ctx: &Context) -> Result<()> {
    log_to_stderr(args.log);
    let mut signals = Signals::install()?;
    let Started { server, login, access } = args.relay.start(ctx).await?;
    let ready = json!({ "event": "ready", "url": server.url(), "local_url": login.url });
    ctx.out.emit(&ready, || format!("Ready. The relay is at {}", server.url()))?;
    if io::stderr().is_terminal() {
        ctx.out.notice(&access)
    } else {
        tracing::info!("{access}")
    }
    signals.next().await;
    // A second signal ends the wait for calls that are under way.
    tokio::select! {
        _ = server.shutdown() => {}
        () = signals.next() => {}
    }
    Ok(())
}
