//! A request that was not accepted, in the terms of both transports. Crossing over never changes whether to retry.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use hyper::header::{HeaderValue, RETRY_AFTER};
use hyper::{HeaderMap, StatusCode};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub http: StatusCode,
    pub grpc: Code,
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    pub fn new(http: StatusCode, message: impl Display) -> Self {
        let grpc = match http.as_u16() {
            400 => Code::InvalidArgument,
            401 => Code::Unauthenticated,
            403 => Code::PermissionDenied,
            404 | 405 | 415 => Code::Unimplemented,
            413 => Code::ResourceExhausted,
            429 | 502..=504 => Code::Unavailable,
            _ => Code::Unknown,
        };
        Self { http, grpc, message: message.to_string(), retry_after: None }
    }

    pub fn malformed(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("the request is not valid OTLP: {cause}"))
    }

    pub fn too_large(limit: usize) -> Self {
        let message = format!("the request is larger than {} MiB once decompressed; send smaller batches", limit >> 20);
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// jvmtap has no room for the request now.
    pub fn busy(message: impl Display) -> Self {
        Self { retry_after: Some(Duration::from_secs(1)), ..Self::unavailable(message) }
    }

    pub fn from_http(status: StatusCode, headers: &HeaderMap, message: &str) -> Self {
        let delay = |text: &str| match text.parse::<u32>() {
            Ok(seconds) => Some(Duration::from_secs(seconds.into())),
            Err(_) => Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
        };
        // Passed on, a redirect would send the client astray, and it is no acceptance.
        let http = if status.as_u16() < 400 { StatusCode::INTERNAL_SERVER_ERROR } else { status };
        let mut refusal = Self::new(http, format!("the collector answered {status}: {message}"));
        if refusal.is_retryable() {
            refusal.retry_after = headers.get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?));
        }
        if status == StatusCode::TOO_MANY_REQUESTS && refusal.retry_after.is_some() {
            refusal.grpc = Code::ResourceExhausted;
        }
        refusal
    }

    pub fn from_grpc(status: &Status) -> Self {
        let retry_info = status.get_details_retry_info();
        let http = match status.code() {
            Code::Cancelled | Code::Aborted | Code::OutOfRange | Code::Unavailable | Code::DataLoss => 503,
            Code::DeadlineExceeded => 504,
            Code::ResourceExhausted if retry_info.is_some() => 429,
            Code::ResourceExhausted => 413,
            Code::InvalidArgument => 400,
            Code::Unauthenticated => 401,
            Code::PermissionDenied => 403,
            Code::Unimplemented => 404,
            _ => 500,
        };
        Self {
            http: StatusCode::from_u16(http).unwrap_or_default(),
            grpc: status.code(),
            message: format!("the collector answered {:?}: {}", status.code(), status.message()),
            retry_after: retry_info.map(|info| info.retry_delay.unwrap_or_default()),
        }
    }

    pub fn is_retryable(&self) -> bool {
        matches!(self.http.as_u16(), 429 | 502..=504)
    }

    pub fn retry_after_header(&self) -> Option<HeaderValue> {
        self.retry_after.map(|delay| (delay.as_secs_f64().ceil() as u64).into())
    }

    pub fn to_grpc(&self) -> Status {
        match self.retry_after {
            Some(delay) => {
                Status::with_error_details(self.grpc, &self.message, ErrorDetails::with_retry_info(Some(delay)))
            }
            None => Status::new(self.grpc, &self.message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whether_to_retry_survives_a_change_of_transport() {
        let with_delay = HeaderMap::from_iter([(RETRY_AFTER, 7.into())]);
        for (status, headers) in
            (300..600).flat_map(|status| [(status, HeaderMap::new()), (status, with_delay.clone())])
        {
            let crossed = Refusal::from_grpc(&Refusal::from_http(status.try_into().unwrap(), &headers, "").to_grpc());
            let retryable = [429, 502, 503, 504].contains(&status);
            assert_eq!(crossed.is_retryable(), retryable, "{status}");
            assert_eq!(
                crossed.retry_after_header().as_ref(),
                headers.get(RETRY_AFTER).filter(|_| retryable),
                "{status}"
            );
        }
    }
}
