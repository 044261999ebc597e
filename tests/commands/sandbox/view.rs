//! The live view, in headless Chromium.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::json;

use super::{Sandbox, condition, get};
use crate::services::list;
use crate::{manifest, need_program, run};

/// The page once its script has run.
fn render(url: &str) -> String {
    let (profile, mut command) = (tempfile::tempdir().unwrap(), Command::new("chromium"));
    command.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    command.args([
        "--disable-component-update",
        "--disable-sync",
        "--no-proxy-server",
        "--virtual-time-budget=2000",
        "--dump-dom",
    ]);
    command
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .arg(format!("--user-data-dir={}", profile.path().display()));
    // Chromium does not start as root otherwise.
    command.args((profile.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox")).arg(url);
    run(command, "").text()
}

#[test]
#[ignore = "needs chromium"]
fn it_shows_each_part_of_the_cluster_and_hostile_text_as_text() {
    need_program("chromium");
    let sandbox = Sandbox::start(&[]);
    let url = sandbox.variable("FLEETWRIGHT_VIEW_URL");
    let hostile =
        r#"{name: primary, annotations: {fleetwright.io/config: 'claim: {"<img src=x onerror=alert(1)>": 1}'}}"#;
    sandbox.apply(&manifest("zone-fallback").replace("{name: primary}", hostile));
    sandbox.apply(&manifest("blocked-expiry").replace("expireAfter: 90s", "expireAfter: 1h"));
    sandbox.until_running(6);
    sandbox.apply(&manifest("workers").replace("cpu: 1500m", "cpu: 900"));
    sandbox
        .kubectl(&["delete", "nodeclaims", "-l", "karpenter.sh/nodepool notin (primary)", "--wait=false"], "")
        .text();
    sandbox.until("a drain is blocked", || {
        sandbox.list("nodeclaims").iter().any(|claim| condition(claim, "Drained")["reason"] == "Blocked")
    });
    sandbox.until_event("Pod", "FailedScheduling", "900 CPUs");

    assert!(std::fs::read_to_string(sandbox.dir.path().join("output")).unwrap().contains(&url));
    let client = super::client();
    assert_eq!(client.get(&url).header("host", "rebound.example").send().unwrap().status(), 403);
    assert_eq!(client.post(format!("{url}/overview.json")).send().unwrap().status(), 405);
    assert!(
        client.get(&url).send().unwrap().headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
    let page = render(&url);
    let part = |id: &str| page.split(&format!("id=\"{id}\"")).nth(1).unwrap().split(" id=\"").next().unwrap();
    for (id, words) in [
        ("prices", "<path"),
        ("pools", "c7g."),
        ("pools", "&lt;img src=x onerror=alert(1)&gt;"),
        ("waiting", "needs 900 CPUs"),
        ("drains", "PodDisruptionBudget db"),
        ("nodes", "spot · us-east-1a"),
        ("auctions", "primary: $"),
        ("actors", "provisioner"),
    ] {
        assert!(part(id).contains(words), "{words} in {}", part(id));
    }
    assert!(!page.contains("<img"));
}

#[test]
#[ignore = "needs chromium"]
fn at_five_thousand_nodes_it_is_paged_and_can_be_searched() {
    need_program("chromium");
    let sandbox = Sandbox::start_empty(&[]);
    let node = |at| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("node-{at:04}")}});
    sandbox.kubectl(&["create", "--validate=false", "-f", "-"], &list((0..5000).map(node))).text();
    let url = sandbox.variable("FLEETWRIGHT_VIEW_URL");
    let overview = || get(&format!("{url}/overview.json?page=99999999999")).1;
    sandbox.until("it has them all", || overview().contains(r#""nodeCount":5000"#));
    assert!(overview().len() < 100_000);
    let (second, found) = (render(&format!("{url}/#sort=name&page=1")), render(&format!("{url}/#filter=NODE-499")));
    assert!(second.contains("5,000 nodes, page 2 of 100") && second.contains("node-0050"));
    assert_eq!([&second, &found].map(|page| page.matches("<td>node-").count()), [50, 10]);
}
