//! The HTTP request that an app gets for a webhook.

use std::str::FromStr;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use http_body_util::Full;
use livewell_protocol::api::{Failure, Trigger};
use livewell_protocol::{DeliveryId, Webhook};

use super::Origin;
use super::connection::NoAnswer;

/// What the `livewell-*` headers say.
#[derive(Debug, Clone, Copy)]
pub struct Stamp {
    pub delivery: DeliveryId,
    pub attempt: u32,
    pub trigger: Trigger,
}

impl Stamp {
    fn headers(self) -> [(HeaderName, HeaderValue); 5] {
        let text = |text: String| HeaderValue::try_from(text).expect("ids and times are ASCII");
        let request = self.delivery.request;
        [
            (const { HeaderName::from_static("livewell-request-id") }, text(request.to_string())),
            (const { HeaderName::from_static("livewell-delivery-id") }, text(self.delivery.to_string())),
            (const { HeaderName::from_static("livewell-attempt") }, self.attempt.into()),
            (const { HeaderName::from_static("livewell-trigger") }, HeaderValue::from_static(self.trigger.as_str())),
            (const { HeaderName::from_static("livewell-received-at") }, text(request.received_at().to_string())),
        ]
    }
}

/// A `--header`, which replaces any that the sender set under its name.
#[derive(Debug, Clone)]
pub struct ExtraHeader(pub(super) HeaderName, pub(super) HeaderValue);

impl ExtraHeader {
    /// Puts these in place of the headers of the same names.
    pub fn apply(extra: &[Self], headers: &mut livewell_protocol::Headers) {
        headers.0.retain(|(name, _)| !extra.iter().any(|header| header.0 == **name));
        headers.0.extend(extra.iter().map(|header| (header.0.to_string(), header.1.as_bytes().to_vec().into())));
    }
}

impl FromStr for ExtraHeader {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once(':').ok_or("write a header as 'Name: value'")?;
        let name: HeaderName = name.trim().parse().map_err(|_| "the header's name is not valid")?;
        if matches!(name.as_str(), "content-length" | "transfer-encoding") {
            return Err("the body's length is always the true one, and cannot be set");
        }
        Ok(Self(name, value.trim().parse().map_err(|_| "the header's value holds a control character")?))
    }
}

pub fn build(
    origin: &Origin,
    path_and_query: &str,
    webhook: &Webhook,
    stamp: Option<Stamp>,
    extra: &HeaderMap,
) -> Result<Request<Full<Bytes>>, NoAnswer> {
    let unsendable = |what: String| NoAnswer::new(Failure::Unsendable, format!("{what} cannot be sent over HTTP"));
    let method = webhook.method.parse().ok().filter(|method| method != Method::CONNECT);
    let method: Method = method.ok_or_else(|| unsendable(format!("the method {:?}", webhook.method)))?;
    let uri = PathAndQuery::from_str(path_and_query).map_err(|error| unsendable(format!("the path ({error})")))?;

    let too_many = |_| unsendable("so many headers".into());
    let mut headers = HeaderMap::try_with_capacity(webhook.headers.0.len() + extra.len() + 7).map_err(too_many)?;
    headers.insert(HOST, origin.authority.as_str().parse().expect("a target's host is ASCII"));
    for (name, value) in webhook.headers.forwardable() {
        let bad = || unsendable(format!("the header {name:?}"));
        let name = HeaderName::from_str(name).map_err(|_| bad())?;
        headers.append(name, HeaderValue::from_maybe_shared(value.0.clone()).map_err(|_| bad())?);
    }
    let framed = matches!(method, Method::POST | Method::PUT | Method::PATCH);
    if framed || !webhook.body.is_empty() || webhook.headers.get("content-length").is_some() {
        headers.insert(CONTENT_LENGTH, webhook.body.len().into());
    }
    headers.extend(stamp.into_iter().flat_map(Stamp::headers));
    if !extra.is_empty() {
        headers.extend(extra.clone());
    }

    let mut request = Request::new(Full::new(webhook.body.0.clone()));
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri.into(), headers);
    Ok(request)
}
