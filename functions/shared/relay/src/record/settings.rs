//! The one row of settings.

use livewell_protocol::api::Limits;
use serde::{Deserialize, Serialize};

use super::SETTINGS;
use crate::ports::Key;
use crate::rows::Record;
use crate::{Relay, Result};

/// What holds for the whole relay.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub limits: Limits,
    pub alert_url: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { limits: Limits { soft_monthly_deliveries: Some(1_000_000), ..Limits::default() }, alert_url: None }
    }
}

impl Record for Settings {
    fn key(&self) -> Key {
        SETTINGS.key([0])
    }
}

impl Relay {
    pub(crate) async fn settings(&self) -> Result<Settings> {
        Ok(self.load(Settings::default().key()).await?.value.unwrap_or_default())
    }

    pub(crate) async fn edit_settings(&self, mut change: impl FnMut(&mut Settings) -> Result<()>) -> Result<()> {
        self.update(Settings::default().key(), |row: &mut Option<Settings>| change(row.get_or_insert_default())).await
    }
}
