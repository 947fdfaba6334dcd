//! The query API.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, StatusCode, Url};
use serde::{Deserialize, Deserializer};

use crate::api::{prometheus as config, yaml};

/// Far above an answer for 150,000 pods.
const MOST_BYTES: usize = 512 << 20;

#[derive(Clone)]
pub struct Prometheus {
    http: Client,
    url: Url,
    pub(super) settings: config::Prometheus,
}

#[derive(Deserialize)]
pub struct Series {
    metric: BTreeMap<String, String>,
    value: Option<Point>,
    #[serde(default)]
    values: Vec<Point>,
}

/// Unix time, and a value that is NaN if it is no amount.
#[derive(Clone, Copy, Deserialize)]
pub struct Point(pub f64, #[serde(deserialize_with = "amount")] pub f64);

fn amount<'de, D: Deserializer<'de>>(text: D) -> Result<f64, D::Error> {
    let amount = <&str>::deserialize(text)?.parse::<f64>().ok();
    Ok(amount
        .filter(|it| it.is_finite() && *it >= 0.0)
        .unwrap_or(f64::NAN))
}

impl Series {
    /// Empty if it is absent, as in PromQL.
    pub fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", |it| it)
    }

    pub fn points(&self) -> impl Iterator<Item = Point> {
        self.value.iter().chain(&self.values).copied()
    }
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

/// The query was too large or too slow, so a shorter range may succeed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TooMuch(String);

impl Prometheus {
    /// `None` if neither `url` nor the settings name a server.
    pub fn new(url: Option<&str>, settings: &config::Prometheus) -> anyhow::Result<Option<Self>> {
        let Some(url) = url.or(settings.url.as_deref()) else {
            return Ok(None);
        };
        // The message leaves the URL out, as it may hold a password.
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url
            .context("the Prometheus URL must look like http://HOST:9090 or https://HOST/PREFIX")?;
        ensure!(
            settings.bearer_token_file.is_none() || settings.basic_auth.is_none(),
            "prometheus: set bearerTokenFile or basicAuth, not both"
        );
        let headers = settings
            .headers
            .clone()
            .into_iter()
            .collect::<std::collections::HashMap<_, _>>();
        let mut http = Client::builder()
            .default_headers(HeaderMap::try_from(&headers).context("prometheus.headers")?)
            // A redirect would carry those headers to another host.
            .redirect(Policy::none())
            .timeout(settings.timeout);
        if let Some(path) = &settings.ca_file {
            let authorities = Certificate::from_pem_bundle(read("caFile", path)?.as_bytes())?;
            ensure!(
                !authorities.is_empty(),
                "prometheus.caFile {} holds no certificate",
                path.display()
            );
            http = http.tls_certs_only(authorities);
        } else if url.scheme() == "http" {
            // An image need not have the system's authorities for this.
            http = http.tls_certs_only([]);
        }
        let (http, settings) = (http.build()?, settings.clone());
        Ok(Some(Self {
            http,
            url,
            settings,
        }))
    }

    /// At one Unix time.
    pub(super) async fn at(&self, query: &str, time: f64) -> anyhow::Result<Vec<Series>> {
        self.ask("query", query, &[("time", time)]).await
    }

    pub(super) async fn over(
        &self,
        query: &str,
        start: f64,
        end: f64,
        step: f64,
    ) -> anyhow::Result<Vec<Series>> {
        let range = [("start", start), ("end", end), ("step", step)];
        self.ask("query_range", query, &range).await
    }

    async fn ask(
        &self,
        endpoint: &str,
        query: &str,
        times: &[(&str, f64)],
    ) -> anyhow::Result<Vec<Series>> {
        if query.is_empty() {
            return Ok(Vec::new());
        }
        let mut url = self.url.clone();
        url.set_path(&format!(
            "{}/api/v1/{endpoint}",
            self.url.path().trim_end_matches('/')
        ));
        // Thanos would otherwise answer with what its reachable stores have.
        let mut request = self
            .http
            .get(url)
            .query(&[("query", query), ("partial_response", "false")]);
        for (name, time) in times {
            request = request.query(&[(name, format!("{time:.3}"))]);
        }
        if let Some(path) = &self.settings.bearer_token_file {
            request = request.bearer_auth(read("bearerTokenFile", path)?.trim());
        }
        if let Some(auth) = &self.settings.basic_auth {
            let password = read("basicAuth.passwordFile", &auth.password_file)?;
            request = request.basic_auth(
                &auth.username,
                Some(password.trim_end_matches(['\r', '\n'])),
            );
        }
        let unreachable = |error: reqwest::Error| match error.is_timeout() && !error.is_connect() {
            true => anyhow!(TooMuch(
                "Prometheus did not answer within prometheus.timeout".into()
            )),
            false => anyhow!(error.without_url()).context("cannot reach Prometheus"),
        };
        let mut response = request.send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend(chunk);
            ensure!(
                body.len() <= MOST_BYTES,
                TooMuch("the answer is over 512 MiB".into())
            );
        }
        tokio::task::spawn_blocking(move || parse(response.status(), &body)).await?
    }
}

fn read(key: &str, path: &Path) -> anyhow::Result<String> {
    yaml::read_text(path, 4).with_context(|| format!("prometheus.{key} {}", path.display()))
}

fn parse(status: StatusCode, body: &[u8]) -> anyhow::Result<Vec<Series>> {
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        bail!(
            "Prometheus refused the credentials ({status}); is the token expired, or the password wrong?"
        );
    }
    let answer: Answer =
        serde_json::from_slice(body).map_err(|cause| match status.is_success() {
            true => anyhow!("the answer is not a list of Prometheus series: {cause}"),
            false => {
                anyhow!("Prometheus answered {status}; check that it is up, and the URL's path")
            }
        })?;
    if let Some(error) = answer.error {
        let message = format!("Prometheus answered {status}: {error}");
        match status {
            StatusCode::UNPROCESSABLE_ENTITY | StatusCode::SERVICE_UNAVAILABLE => {
                bail!(TooMuch(message))
            }
            _ => bail!(message),
        }
    }
    // A sum over part of the series would read as low usage. Remarks on the query itself do no harm.
    if let Some(warning) = answer.warnings.iter().find(|it| !it.starts_with("PromQL ")) {
        bail!("Prometheus gave a partial answer: {warning}");
    }
    Ok(answer.data.context("the answer has no data")?.result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_finite_amounts_are_values() {
        let body =
            br#"{"status":"success","warnings":["PromQL info: no counter"],"data":{"result":[
            {"metric":{},"values":[[1,"0.5"],[2,"NaN"],[3,"+Inf"],[4,"-1"],[5.5,"1e3"]]}]}}"#;
        let series = parse(StatusCode::OK, body).unwrap();
        let values: Vec<_> = series[0].points().map(|it| it.1).collect();
        assert_eq!(format!("{values:?}"), "[0.5, NaN, NaN, NaN, 1000.0]");
    }

    #[test]
    fn each_failure_names_its_cause() {
        for (status, body, expected, is_too_much) in [
            (
                200,
                r#"{"warnings":["store down"],"data":{"result":[]}}"#,
                "partial answer: store down",
                false,
            ),
            (200, "<html>", "not a list of Prometheus series", false),
            (
                200,
                r#"{"data":{"result":[1,"2"]}}"#,
                "not a list of Prometheus series",
                false,
            ),
            (
                400,
                r#"{"error":"parse error"}"#,
                "400 Bad Request: parse error",
                false,
            ),
            (401, "", "is the token expired", false),
            (404, "not found", "the URL's path", false),
            (
                422,
                r#"{"error":"too many samples"}"#,
                "too many samples",
                true,
            ),
        ] {
            let status = StatusCode::from_u16(status).unwrap();
            let error = parse(status, body.as_bytes()).err().unwrap();
            assert!(error.to_string().contains(expected), "{error}");
            assert_eq!(error.is::<TooMuch>(), is_too_much, "{error}");
        }
    }
}
