//! Seeded mixes of pods.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";

/// What a pod asks of the pods with some `app` label.
#[derive(Clone, Debug)]
pub enum Rule {
    Spread { key: &'static str, app: String },
    Join { key: &'static str, app: String },
    Avoid { key: &'static str, app: String },
}

/// Pods that are all alike.
#[derive(Clone, Debug, Default)]
pub struct Replicas {
    pub count: usize,
    pub app: String,
    pub millicores: u32,
    pub mebibytes: u32,
    pub gpus: u32,
    pub rule: Option<Rule>,
}

impl Replicas {
    pub fn pod_spec(&self) -> Value {
        let (cpu, memory) = (format!("{}m", self.millicores), format!("{}Mi", self.mebibytes));
        let mut resources = json!({"requests": {"cpu": cpu, "memory": memory}});
        if self.gpus > 0 {
            let gpus = json!(self.gpus.to_string());
            (resources["limits"]["nvidia.com/gpu"], resources["requests"]["nvidia.com/gpu"]) = (gpus.clone(), gpus);
        }
        let mut spec = json!({"containers": [{"name": "main", "image": "pause", "resources": resources}]});
        let term = |key: &str, app: &str| json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}});
        let required = |key, app| json!({"requiredDuringSchedulingIgnoredDuringExecution": [term(key, app)]});
        match &self.rule {
            Some(Rule::Spread { key, app }) => {
                let mut spread = term(key, app);
                (spread["maxSkew"], spread["whenUnsatisfiable"]) = (json!(1), json!("DoNotSchedule"));
                spec["topologySpreadConstraints"] = json!([spread]);
            }
            Some(Rule::Join { key, app }) => spec["affinity"] = json!({"podAffinity": required(key, app)}),
            Some(Rule::Avoid { key, app }) => spec["affinity"] = json!({"podAntiAffinity": required(key, app)}),
            None => {}
        }
        spec
    }

    pub fn deployment(&self) -> Value {
        let labels = json!({"app": self.app});
        let template = json!({"metadata": {"labels": labels}, "spec": self.pod_spec()});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": self.app},
            "spec": {"replicas": self.count, "selector": {"matchLabels": labels}, "template": template},
        })
    }
}

fn one_of<T: Copy>(choices: &[T], random: &mut StdRng) -> T {
    choices[random.random_range(..choices.len())]
}

/// No rule, a spread by zone or by host, affinity by zone, or anti-affinity by host, in turn.
fn rule(turn: usize, app: String) -> Option<Rule> {
    match turn % 5 {
        0 => None,
        1 => Some(Rule::Spread { key: ZONE, app }),
        2 => Some(Rule::Spread { key: HOST, app }),
        3 => Some(Rule::Join { key: ZONE, app }),
        _ => Some(Rule::Avoid { key: HOST, app }),
    }
}

/// Adds sets of replicas until there are so many pods.
fn up_to(mut pods: usize, seed: u64, mut next: impl FnMut(usize, &mut StdRng) -> Replicas) -> Vec<Replicas> {
    let (mut all, mut random) = (Vec::new(), StdRng::seed_from_u64(seed));
    while pods > 0 {
        let set = next(all.len(), &mut random);
        let count = set.count.min(pods);
        pods -= count;
        all.push(Replicas { count, ..set });
    }
    all
}

/// Deployments of 3 to 200 replicas, most of them small, in a few dozen sizes.
pub fn services(pods: usize, seed: u64) -> Vec<Replicas> {
    up_to(pods, seed, |at, random| {
        let millicores =
            one_of(&[100, 100, 100, 250, 250, 250, 250, 500, 500, 500, 1000, 1000, 1000, 2000, 4000], random);
        Replicas {
            count: (3.0 / random.random_range(0.015..1.0)) as usize,
            app: format!("service-{at}"),
            mebibytes: millicores * one_of(&[1024, 2048, 2048, 3072, 4096, 4096, 8192], random) / 1000,
            millicores,
            ..Replicas::default()
        }
    })
}

/// Services, of which four in five have a rule about their own pods.
pub fn constrained(pods: usize, seed: u64) -> Vec<Replicas> {
    let with_rule = |(turn, set): (usize, Replicas)| Replicas { rule: rule(turn, set.app.clone()), ..set };
    services(pods, seed).into_iter().enumerate().map(with_rule).collect()
}

/// Pods that each have their own size, as a vertical autoscaler leaves them.
pub fn distinct(pods: usize, seed: u64) -> Vec<Replicas> {
    up_to(pods, seed, |_, random| {
        let doublings: f64 = (0..3).map(|_| random.random_range(-1.45..1.45)).sum();
        let millicores = 420.0 * doublings.exp2();
        let mebibytes = millicores * 9_f64.powf(random.random());
        Replicas { count: 1, millicores: millicores as u32, mebibytes: mebibytes as u32, ..Replicas::default() }
    })
}

/// Jobs of about a hundred large sizes, most of them with one GPU.
pub fn training(pods: usize, seed: u64) -> Vec<Replicas> {
    up_to(pods, seed, |_, random| {
        let gpus = one_of(&[0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 4], random);
        let millicores = one_of(&[1000, 3000, 3500, 6000, 7000, 11_000, 14_000], random) * gpus.max(1);
        let mebibytes = millicores * one_of(&[2, 3, 4, 6], random);
        Replicas { count: random.random_range(1..20), millicores, mebibytes, gpus, ..Replicas::default() }
    })
}

/// The mix of Karpenter's scheduler benchmark: 30 sizes, and a fifth of the pods for each kind of rule.
///
/// A spread selects any one of seven apps, and so mostly not its own pod's. There are seven more apps with affinity to
/// themselves, and all the pods with anti-affinity are of one app.
pub fn entangled(pods: usize, seed: u64) -> Vec<Replicas> {
    up_to(pods, seed, |turn, random| {
        let mut any = |prefix: &str| format!("{prefix}-{}", random.random_range(0..7));
        let (app, selected) = match turn % 5 {
            0..=2 => (any("web"), Some(any("web"))),
            3 => (any("cache"), None),
            _ => ("solitary".to_owned(), None),
        };
        Replicas {
            count: 1,
            rule: rule(turn, selected.unwrap_or_else(|| app.clone())),
            app,
            millicores: one_of(&[100, 250, 500, 1000, 1500], random),
            mebibytes: one_of(&[100, 256, 512, 1024, 2048, 4096], random),
            gpus: 0,
        }
    })
}
