//! The HTTP client for MCP servers, which makes sense of how real servers report errors.
//!
//! Many answer a refused request with an error that has no id, which would leave the request
//! waiting. Many also answer an unknown session with 400, where the protocol says 404.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};

type Headers = HashMap<HeaderName, HeaderValue>;
type Error = StreamableHttpError<reqwest::Error>;

#[derive(Clone)]
pub struct HttpClient(pub reqwest::Client);

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        authorization: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let has_session = session.is_some();
        let request_id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };

        let mut response = self
            .0
            .post_message(uri, message, session, authorization, headers)
            .await;
        let is_session_lost = match &mut response {
            // An error with the request's own id comes from running it, so it must not be repeated.
            Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), _))
                if error.id != request_id =>
            {
                error.id = request_id;
                is_about_lost_session(&error.error.message)
            }
            Err(Error::UnexpectedServerResponse(words)) => {
                words.starts_with("HTTP 400") && is_about_lost_session(words)
            }
            _ => false,
        };
        if has_session && is_session_lost {
            // At this, the transport makes a new session and sends the request again.
            return Err(Error::SessionExpired);
        }
        response
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        authorization: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.0
            .delete_session(uri, session, authorization, headers)
            .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        authorization: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, Error> {
        self.0
            .get_stream(uri, session, last_event_id, authorization, headers)
            .await
    }
}

fn is_about_lost_session(complaint: &str) -> bool {
    let complaint = complaint.to_lowercase();
    complaint.contains("session") || complaint.contains("not initialized")
}
