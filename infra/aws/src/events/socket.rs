//! The WebSocket API's `$connect`, `$default` and `$disconnect`.

use std::collections::BTreeMap;

use livewell_protocol::key;
use livewell_relay::{Error, Result};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    request_context: Context,
    headers: Option<BTreeMap<String, String>>,
    body: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Context {
    connection_id: String,
}

impl Event {
    pub fn connection(&self) -> &str {
        &self.request_context.connection_id
    }

    /// The bearer key, or empty. This API keeps the case in which the client wrote a header's name.
    pub fn key(&self) -> &str {
        let header = self.headers.iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        header.and_then(|(_, value)| key::from_header(value)).unwrap_or_default()
    }

    pub fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }
}

/// Only `$connect`'s reply reaches the client, as the status of its handshake.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    status_code: u16,
}

impl Event {
    pub fn reply(&self, result: Result<()>) -> Reply {
        // The listener says again whatever goes unanswered, so a fault here loses nothing.
        if let Err(Error::Fault(fault)) = &result {
            tracing::warn!(connection = self.connection(), %fault, "a socket event failed");
        }
        Reply { status_code: result.map_or_else(|error| error.to_api().code.http_status(), |()| 200) }
    }
}
