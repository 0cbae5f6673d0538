//! The door for listeners. It holds them to what API Gateway allows: text frames of a bounded size.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::Request;
use axum::http::header::AUTHORIZATION;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use hyper::body::Incoming;
use livewell_protocol::api::{ApiError, ErrorCode};
use livewell_protocol::frame::{MAX_FRAME_BYTES, SILENCE};
use livewell_protocol::key;
use livewell_relay::ports::{Clock, SystemClock};
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Doors, refusal};

pub const MAX_SOCKETS: usize = 1024;

/// How long a listener has to answer a close.
const CLOSE_TIME: Duration = Duration::from_secs(1);

pub async fn answer(doors: Arc<Doors>, request: Request<Incoming>) -> Response {
    let (mut head, _) = request.into_parts();
    let upgrade = match WebSocketUpgrade::from_request_parts(&mut head, &()).await {
        Ok(upgrade) => upgrade,
        Err(rejection) => return rejection.into_response(),
    };
    let Ok(slot) = doors.socket_slots.clone().try_acquire_owned() else {
        return refusal(ApiError::new(ErrorCode::Unavailable, format!("the relay has its {MAX_SOCKETS} listeners")));
    };
    let key =
        head.headers.get(AUTHORIZATION).and_then(|value| key::from_header(value.to_str().ok()?)).unwrap_or_default();
    // Random, so that no socket is taken for one from before a restart.
    let connection = format!("{:016x}", SystemClock.random());
    if let Err(error) = doors.relay.connect(&connection, key).await {
        return refusal(error.to_api());
    }

    let (hand_over, upgraded) = tokio::sync::oneshot::channel();
    let frames = doors.sockets.add(&connection);
    tokio::spawn(async move {
        if let Ok(socket) = upgraded.await {
            converse(&doors, &connection, socket, frames).await;
        }
        doors.sockets.remove(&connection);
        // At a shutdown it stays a member, so that the next start gives it the whole of its grace.
        if !doors.stopping.is_cancelled()
            && let Err(error) = doors.relay.disconnect(&connection).await
        {
            tracing::warn!(connection, %error, "could not record a disconnect");
        }
        drop(slot);
    });
    let limited = upgrade.max_message_size(MAX_FRAME_BYTES).max_frame_size(MAX_FRAME_BYTES);
    limited.read_buffer_size(8 * 1024).on_upgrade(async |socket| drop(hand_over.send(socket)))
}

async fn converse(doors: &Doors, connection: &str, socket: WebSocket, frames: Receiver<String>) {
    let (sink, mut stream) = socket.split();
    let ended = doors.stopping.child_token();
    let reading = async {
        read(doors, connection, &mut stream, &ended).await;
        doors.sockets.remove(connection);
    };
    let writing = async {
        // A broken socket may still hold results from before the break, and reading ends by itself after them.
        if write(sink, frames).await.is_ok() {
            ended.cancel();
        }
    };
    tokio::join!(reading, writing);
    // Closing with unread frames would reset the connection, and the listener could lose the last that it was sent.
    let _ = timeout(CLOSE_TIME, stream.count()).await;
}

/// Handles the frames one at a time, and never abandons one half way.
async fn read(doors: &Doors, connection: &str, stream: &mut SplitStream<WebSocket>, ended: &CancellationToken) {
    while let Some(Ok(Some(Ok(message)))) = ended.run_until_cancelled(timeout(SILENCE.0, stream.next())).await {
        match message {
            Message::Text(text) => {
                if let Err(error) = doors.relay.message(connection, &text).await {
                    tracing::warn!(connection, %error, "could not handle a frame");
                }
            }
            Message::Ping(_) | Message::Pong(_) => {}
            Message::Binary(_) | Message::Close(_) => return,
        }
    }
}

/// Returns when the relay closes the socket or the listener stops reading, and fails if the socket breaks.
async fn write(mut sink: SplitSink<WebSocket, Message>, mut frames: Receiver<String>) -> Result<(), axum::Error> {
    while let Some(frame) = frames.recv().await {
        let send = async {
            sink.feed(Message::text(frame)).await?;
            if frames.is_empty() { sink.flush().await } else { Ok(()) }
        };
        let Ok(sent) = timeout(SILENCE.0, send).await else { return Ok(()) };
        sent?;
    }
    let _ = timeout(CLOSE_TIME, sink.close()).await;
    Ok(())
}
