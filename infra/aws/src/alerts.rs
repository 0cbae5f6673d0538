//! Alerts, to the stack's SNS topic and to the owner's URL.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sns::Client;
use livewell_relay::ports::{ALERT_POST_TIME, Alerts, Fault};
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;

use crate::sdk::{Lazy, call, fault, lazy};

/// SNS refuses a subject of 100 characters or more.
const MAX_SUBJECT: usize = 99;

pub struct Topic {
    client: Lazy<Client>,
    arn: String,
}

impl Topic {
    pub fn new(sdk: &SdkConfig, arn: String) -> Self {
        Self { client: lazy(sdk, Client::new), arn }
    }
}

#[async_trait]
impl Alerts for Topic {
    async fn publish(&self, subject: &str, message: &str) -> Result<(), Fault> {
        let subject = &subject[..subject.floor_char_boundary(MAX_SUBJECT)];
        call("sns:Publish", self.client.publish().topic_arn(&self.arn).subject(subject).message(message).send())
            .await?;
        Ok(())
    }

    async fn post(&self, url: &str, json: String) -> Result<(), Fault> {
        // An error only says that an earlier alert installed it.
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the SDK's provider here too")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let posting = async {
            let client = reqwest::Client::builder().redirect(Policy::none()).timeout(ALERT_POST_TIME).build()?;
            client.post(url).header(CONTENT_TYPE, "application/json").body(json).send().await
        };
        let status = posting.await.map_err(|error| fault("posting an alert", &error.without_url()))?.status();
        if status.is_success() { Ok(()) } else { Err(Fault(format!("the alert URL answered {status}"))) }
    }
}
