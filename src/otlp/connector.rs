//! Opens connections to the collector: straight or through a proxy, and with TLS where the URL asks for it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt};

use super::{Protocol, tls};

/// How long a peer may be silent. Without it, a collector that vanished would swallow requests for a quarter of an hour.
const PATIENCE: Duration = Duration::from_secs(30);

pub type Connector = HttpsConnector<FirstHop>;

#[derive(Clone, Debug)]
pub enum Route {
    Direct,
    /// Plain HTTP requests are handed to the proxy, with the collector's whole URL.
    Forwarded {
        proxy: Uri,
    },
    /// The proxy is asked to `CONNECT`, and sees nothing of what passes.
    Tunnelled {
        proxy: Uri,
        authorization: Option<HeaderValue>,
    },
}

impl Route {
    fn proxy(&self) -> Option<&Uri> {
        match self {
            Self::Direct => None,
            Self::Forwarded { proxy } | Self::Tunnelled { proxy, .. } => Some(proxy),
        }
    }
}

pub fn connector(protocol: Protocol, route: Route, collector_tls: ClientConfig) -> anyhow::Result<Connector> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PATIENCE));
    tcp.set_tcp_user_timeout(Some(PATIENCE));
    tcp.set_connect_timeout(Some(PATIENCE));
    let has_tls_proxy = route.proxy().is_some_and(|proxy| proxy.scheme_str() == Some("https"));
    let proxy_roots = if has_tls_proxy { tls::authorities(None)? } else { RootCertStore::empty() };
    let with_tls = |config: ClientConfig| HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
    let dialler = with_tls(tls::client_config(proxy_roots, None)?).enable_http1().wrap_connector(tcp);
    let first_hop = FirstHop { dialler, route };
    Ok(match protocol {
        Protocol::Grpc => with_tls(collector_tls).enable_http2().wrap_connector(first_hop),
        Protocol::HttpProtobuf => with_tls(collector_tls).enable_http1().wrap_connector(first_hop),
    })
}

/// Gives the stream over which the collector's own TLS, if any, is spoken.
#[derive(Clone, Debug)]
pub struct FirstHop {
    dialler: HttpsConnector<HttpConnector>,
    route: Route,
}

impl FirstHop {
    async fn open(self, collector: Uri) -> Result<Hop, BoxError> {
        let is_forwarded = matches!(self.route, Route::Forwarded { .. });
        let through =
            |proxy: &Uri, error: BoxError| format!("through the proxy {proxy}: {:#}", anyhow::Error::from_boxed(error));
        let stream = match self.route {
            Route::Direct => self.dialler.oneshot(without_tls(&collector)?).await?,
            Route::Forwarded { proxy } => {
                self.dialler.oneshot(proxy.clone()).await.map_err(|error| through(&proxy, error))?
            }
            Route::Tunnelled { proxy, authorization } => {
                let mut tunnel = Tunnel::new(proxy.clone(), self.dialler);
                if let Some(authorization) = authorization {
                    tunnel = tunnel.with_auth(authorization);
                }
                tunnel.oneshot(without_tls(&collector)?).await.map_err(|error| through(&proxy, error.into()))?
            }
        };
        Ok(Hop { stream, is_forwarded })
    }
}

/// The same host and port under the scheme `http`.
fn without_tls(url: &Uri) -> Result<Uri, BoxError> {
    Ok(format!("http://{}:{}", url.host().unwrap_or_default(), port_of(url)).parse()?)
}

pub fn port_of(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 })
}

impl Service<Uri> for FirstHop {
    type Response = Hop;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Hop, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, collector: Uri) -> Self::Future {
        let opening = tokio::time::timeout(PATIENCE, self.clone().open(collector));
        Box::pin(async { opening.await? })
    }
}

/// A stream that tells hyper whether to write whole URLs in its requests.
pub struct Hop {
    stream: MaybeHttpsStream<TokioIo<TcpStream>>,
    is_forwarded: bool,
}

impl Connection for Hop {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl Read for Hop {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl Write for Hop {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
