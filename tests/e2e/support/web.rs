//! A plain HTTP client that neither decodes bodies nor treats a status as an error.

use ureq::Agent;

pub type Response = ureq::http::Response<Vec<u8>>;

#[track_caller]
pub fn get(url: &str, headers: &[(&str, &str)]) -> Response {
    let config = Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(super::DEADLINE));
    let mut request = Agent::from(config.build()).get(url);
    for &(name, value) in headers {
        request = request.header(name, value);
    }
    let (head, mut body) = request.call().unwrap_or_else(|error| panic!("GET {url}: {error}")).into_parts();
    Response::from_parts(head, body.read_to_vec().unwrap())
}

pub fn percent_encode(text: &str) -> String {
    let encode = |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") };
    text.bytes().map(encode).collect()
}
