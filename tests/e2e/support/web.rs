//! A plain HTTP client that neither decodes bodies nor treats a status as an error.

use ureq::Agent;

pub type Response = ureq::http::Response<Vec<u8>>;

fn client() -> Agent {
    let config = Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(super::DEADLINE));
    Agent::from(config.build())
}

#[track_caller]
pub fn get(url: &str, headers: &[(&str, &str)]) -> Response {
    let mut request = client().get(url);
    for &(name, value) in headers {
        request = request.header(name, value);
    }
    read_whole(request.call().unwrap_or_else(|error| panic!("GET {url}: {error}")))
}

#[track_caller]
pub fn post_json(url: &str, body: &serde_json::Value) -> Response {
    let response = client().post(url).content_type("application/json").send(body.to_string());
    read_whole(response.unwrap_or_else(|error| panic!("POST {url}: {error}")))
}

fn read_whole(response: ureq::http::Response<ureq::Body>) -> Response {
    let (head, mut body) = response.into_parts();
    Response::from_parts(head, body.read_to_vec().unwrap())
}

pub fn percent_encode(text: &str) -> String {
    let encode = |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") };
    text.bytes().map(encode).collect()
}
