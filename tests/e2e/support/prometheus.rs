//! A running Prometheus.

use std::fs;
use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, Tap, command, get, percent_encode, scratch};

pub struct Prometheus {
    address: String,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    /// Scrapes `taps` every second, adding `labels`, and evaluates `rules` (a rule file's text) as often.
    pub fn start(program: &Path, taps: &[&Tap], labels: &Value, rules: &str) -> Prometheus {
        let folder = scratch();
        let targets: Vec<_> = taps.iter().map(|tap| &tap.address).collect();
        // JSON is YAML too.
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{
                "job_name": "jvmtap",
                "static_configs": [{ "targets": targets, "labels": labels }],
            }],
        });
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        fs::write(folder.path().join("rules.yaml"), rules).unwrap();
        // Distributions change the default paths.
        let flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"];
        let mut process = Process::spawn("Prometheus", command(program).current_dir(&folder).args(flags));
        let announcement = Regex::new(r#""Listening on".* address=(\S+)\s"#).unwrap();
        // The two lines come from different goroutines, in either order.
        let address = process.wait_for("it is ready", |process| {
            let log = Some(process.stderr()).filter(|log| log.contains("Server is ready"))?;
            Some(announcement.captures(&log)?[1].to_owned())
        });
        Prometheus { address, _process: process, _folder: folder }
    }

    /// The `data` of a call to the HTTP API, which must succeed.
    #[track_caller]
    pub fn api(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let query: Vec<_> = parameters.iter().map(|(key, value)| format!("{key}={}", percent_encode(value))).collect();
        let response = get(&format!("http://{}/api/v1/{path}?{}", self.address, query.join("&")), &[]);
        let mut answer: Value = serde_json::from_slice(response.body()).unwrap();
        assert_eq!(answer["status"], "success", "{parameters:?}: {}", answer["error"]);
        answer["data"].take()
    }

    /// The labels and value of an instant query's first series.
    #[track_caller]
    pub fn first(&self, query: &str) -> Option<(Value, f64)> {
        let series = &self.api("query", &[("query", query)])["result"][0];
        Some((series["metric"].clone(), series["value"][1].as_str()?.parse().unwrap()))
    }

    /// The stored samples of a range selector such as `up[1h]`: for each series, its labels and its samples' times.
    #[track_caller]
    pub fn sample_times(&self, selector: &str) -> Vec<(Value, Vec<f64>)> {
        let data = self.api("query", &[("query", selector)]);
        let times = |series: &Value| {
            series["values"].as_array().unwrap().iter().map(|sample| sample[0].as_f64().unwrap()).collect()
        };
        data["result"].as_array().unwrap().iter().map(|series| (series["metric"].clone(), times(series))).collect()
    }
}
