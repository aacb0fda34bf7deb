//! Real connections, from inside one of the lab's containers or from this machine.
//!
//! Inside, bash opens the socket: node and router images both have it, so no image is needed for this.

use crate::{
    engine::Engine,
    error::{Context, Error, Result},
    readiness::Verdict,
};
use itertools::Itertools;
use simple_dns::{CLASS, Name, Packet, Question, RCODE, TYPE, header_buffer};
use std::{net::IpAddr, time::Duration};

/// `$0` and `$1` are the host and port, `$2` the request as printf escapes, and `$3` how many bytes of the answer to read.
const EXCHANGE: &str = r#"exec 3<>"/dev/tcp/$0/$1" || exit 9; printf "$2" >&3; exec head -c "$3" <&3"#;

/// Each attempt may take longer than the last: a lost SYN is better sent anew than waited for.
pub struct Prober<'a> {
    from: Option<(&'a Engine, &'a str)>,
    attempts: std::sync::atomic::AtomicU32,
}

impl<'a> Prober<'a> {
    /// A lone attempt gets the longest time-out at once.
    pub fn new(from: Option<(&'a Engine, &'a str)>, repeated: bool) -> Self {
        Self { from, attempts: if repeated { 0 } else { 20 }.into() }
    }

    fn limit(&self) -> Duration {
        Duration::from_millis(300) * (1 + self.attempts.fetch_add(1, std::sync::atomic::Ordering::Relaxed).min(20) / 2)
    }

    /// The answer's first bytes, or why there is none.
    async fn exchange(
        &self,
        engine: &Engine,
        container: &str,
        (host, port): (&str, u16),
        request: &[u8],
        length: usize,
    ) -> Result<Result<Vec<u8>, String>> {
        let (limit, escaped) =
            (format!("{:.1}", self.limit().as_secs_f64()), request.iter().map(|it| format!("\\x{it:02x}")).join(""));
        let output = engine
            .run(
                container,
                &["timeout", &limit, "bash", "-c", EXCHANGE, host, &port.to_string(), &escaped, &length.to_string()],
            )
            .await?;
        let complaint = String::from_utf8_lossy(&output.stderr)
            .lines()
            .next()
            .and_then(|it| it.rsplit(": ").next())
            .map(str::to_lowercase);
        Ok(match output.code {
            126 | 127 => {
                return Err(Error::failed(format!("`{container}` lacks `bash` or `timeout`, which probes need")));
            }
            code if code == 0 || !output.stdout.is_empty() => Ok(output.stdout),
            _ => Err(complaint.unwrap_or("no answer".into())),
        })
    }

    pub async fn tcp(&self, host: &str, port: u16) -> Result<Verdict> {
        let result = match self.from {
            Some((engine, container)) => self.exchange(engine, container, (host, port), b"", 0).await?.map(drop),
            None => tokio::time::timeout(self.limit(), tokio::net::TcpStream::connect((host, port)))
                .await
                .map_or(Err("no answer".into()), |it| it.map(drop).map_err(|it| it.to_string())),
        };
        Ok(result.map_or_else(Verdict::Waiting, |()| Verdict::Ready))
    }

    /// Asks `server` for a name's addresses, over TCP. From this machine, its own resolver is asked instead.
    pub async fn dns(&self, server: IpAddr, name: &str) -> Result<Verdict> {
        let Some((engine, container)) = self.from else {
            return Ok(tokio::net::lookup_host((name, 0))
                .await
                .map_or_else(|it| Verdict::Waiting(it.to_string()), |_| Verdict::Ready));
        };
        let mut reason = String::new();
        for record in if server.is_ipv4() { [TYPE::A, TYPE::AAAA] } else { [TYPE::AAAA, TYPE::A] } {
            let mut query = Packet::new_query(1);
            query.set_flags(simple_dns::PacketFlag::RECURSION_DESIRED);
            query.questions.push(Question::new(
                Name::new(name).with_context(|| format!("`{name}` is not a DNS name"))?,
                record.into(),
                CLASS::IN.into(),
                false,
            ));
            let query = query.build_bytes_vec().context("cannot build a DNS query")?;
            // The length, then the header, say all that is needed.
            let answer = self
                .exchange(
                    engine,
                    container,
                    (&server.to_string(), 53),
                    &[&(query.len() as u16).to_be_bytes()[..], &query].concat(),
                    14,
                )
                .await?;
            let header = answer.and_then(|it| {
                it.get(2..14).map(<[u8]>::to_vec).ok_or("the connection closed without an answer".into())
            });
            match header.map(|it| (header_buffer::rcode(&it).ok(), header_buffer::answers(&it).unwrap_or(0))) {
                Ok((Some(RCODE::NoError), 1..)) => return Ok(Verdict::Ready),
                Ok((Some(RCODE::NoError), 0)) => reason = format!("`{name}` has no address"),
                Ok((code, _)) => {
                    return Ok(Verdict::Waiting(format!(
                        "the server answers {:?} for `{name}`",
                        code.unwrap_or(RCODE::FormatError)
                    )));
                }
                Err(reason) => return Ok(Verdict::Waiting(reason)),
            }
        }
        Ok(Verdict::Waiting(reason))
    }

    /// The status and the body, or why there are none. Like the kubelet's probes, it checks no certificate.
    pub async fn http(&self, url: &url::Url) -> Result<Result<(u16, String), String>> {
        let Some((engine, container)) = self.from else {
            crate::tls::install_crypto();
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .tls_danger_accept_invalid_certs(true)
                .redirect(reqwest::redirect::Policy::none());
            let client = client
                .connect_timeout(self.limit())
                .timeout(Duration::from_secs(10))
                .build()
                .context("cannot make an HTTP client")?;
            let get = async { client.get(url.clone()).send().await.map(|it| (it.status().as_u16(), it.text())) };
            let describe = |error: reqwest::Error| {
                Error::from_source(error.without_url()).chain().last().cloned().unwrap_or_default()
            };
            return Ok(match get.await {
                Ok((status, body)) => body.await.map(|body| (status, body)).map_err(describe),
                Err(error) => Err(describe(error)),
            });
        };
        if url.scheme() != "http" {
            return Err(Error::failed("a probe from inside a container cannot speak HTTPS")
                .hint("use `tcp`, or leave `in` out"));
        }
        let request = format!(
            "GET {} HTTP/1.0\r\nHost: {}\r\n\r\n",
            &url[url::Position::BeforePath..url::Position::AfterQuery],
            &url[url::Position::BeforeHost..url::Position::AfterPort]
        );
        let server = (url.host_str().unwrap_or_default().trim_matches(['[', ']']), url.port().unwrap_or(80));
        Ok(self.exchange(engine, container, server, request.as_bytes(), 1 << 20).await?.and_then(|answer| {
            let answer = String::from_utf8_lossy(&answer);
            let status = answer
                .strip_prefix("HTTP/")
                .and_then(|it| it.split_whitespace().nth(1)?.parse().ok())
                .ok_or("the answer is not HTTP")?;
            Ok((status, answer.split_once("\r\n\r\n").map_or("", |(_, body)| body).into()))
        }))
    }
}
