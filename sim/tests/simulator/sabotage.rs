//! Each promise's check must fire when the controller is broken in the matching way, and not otherwise.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fleetwright_actors::controller::Wiring;
use fleetwright_actors::ports::Cluster;
use fleetwright_actors::ports::cluster::{Among, ClusterResult, Key, Kind, Part, WatchEvent};
use fleetwright_actors::settings::{LiveSettings, Settings};
use fleetwright_engine::names;
use fleetwright_sim::aws;
use fleetwright_sim::campaign::{self, Campaign};
use fleetwright_sim::promises::Promise;
use futures::StreamExt;
use futures::stream::BoxStream;
use serde_json::{Value, json};

use crate::brake::{expiring, ten_nodes};
use crate::building::{budget, deployment, fleet_pool, merged, with_base};
use crate::harm::{database, never_initialized, scale_database, with_new_volume};
use crate::host_affinity::beside;
use crate::moves::pool_of;
use crate::unused_replacements::{new_image, smaller, tight};
use crate::{example, failures, passing_run, scenario};

#[derive(Clone, Copy)]
enum Defect {
    /// It sees objects of a kind as this function makes them. `Null` hides one.
    Misreads(Kind, fn(&mut Value)),
    /// It looks at no pod while any claim lacks an instance.
    WaitsForLaunches,
    ClaimsTwice,
    KeepsLaunchRecordsInMemory,
    DeletesPods,
    PanicsAtEvictions,
}

struct Broken(Arc<dyn Cluster>, Defect);

fn misread(defect: Defect, kind: Kind, mut object: Value) -> Option<Value> {
    match defect {
        Defect::Misreads(of, distort) if of == kind => distort(&mut object),
        _ => {}
    }
    Some(object).filter(|object| !object.is_null())
}

async fn all_claims_launched(cluster: &dyn Cluster) -> bool {
    let listed = cluster.list(Kind::NodeClaim, Among::All, None).await;
    listed.is_ok_and(|(claims, _)| claims.iter().all(|claim| claim["status"]["providerID"].is_string()))
}

#[async_trait]
impl Cluster for Broken {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        let (cluster, defect) = (self.0.clone(), self.1);
        let pass_on = move |event| {
            let cluster = cluster.clone();
            async move {
                while matches!((defect, kind), (Defect::WaitsForLaunches, Kind::Pod))
                    && !all_claims_launched(&*cluster).await
                {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                let WatchEvent::Applied(object) = event else { return event };
                match misread(defect, kind, Value::clone(&object)) {
                    Some(seen) => WatchEvent::Applied(Arc::new(seen)),
                    None => WatchEvent::Deleted(object),
                }
            }
        };
        self.0.watch(kind).then(pass_on).boxed()
    }

    async fn get(&self, key: &Key) -> ClusterResult<Value> {
        self.0.get(key).await
    }

    async fn list(
        &self,
        kind: Kind,
        among: Among<'_>,
        page: Option<String>,
    ) -> ClusterResult<(Vec<Value>, Option<String>)> {
        let (objects, next) = self.0.list(kind, among, page).await?;
        Ok((objects.into_iter().filter_map(|object| misread(self.1, kind, object)).collect(), next))
    }

    async fn create(&self, kind: Kind, object: &Value) -> ClusterResult<Value> {
        if matches!((self.1, kind), (Defect::ClaimsTwice, Kind::NodeClaim)) {
            let mut twin = object.clone();
            twin["metadata"]["name"] = json!(format!("{}-twin", Key::of(kind, object).name));
            self.0.create(kind, &twin).await?;
        }
        self.0.create(kind, object).await
    }

    async fn dry_run(&self, kind: Kind, object: &Value) -> ClusterResult<Value> {
        self.0.dry_run(kind, object).await
    }

    async fn patch(&self, key: &Key, part: Part, patch: &Value) -> ClusterResult<Value> {
        let mut patch = patch.clone();
        if let (Defect::KeepsLaunchRecordsInMemory, Some(Value::Object(annotations))) =
            (self.1, patch.pointer_mut("/metadata/annotations"))
        {
            annotations.remove(names::LAUNCH);
        }
        self.0.patch(key, part, &patch).await
    }

    async fn delete(&self, key: &Key, uid: &str, grace_seconds: Option<u32>) -> ClusterResult<()> {
        self.0.delete(key, uid, grace_seconds).await
    }

    async fn delete_unchanged(&self, key: &Key, version: &str) -> ClusterResult<()> {
        self.0.delete_unchanged(key, version).await
    }

    async fn evict(&self, pod: &Key, uid: &str) -> ClusterResult<()> {
        match self.1 {
            Defect::DeletesPods => self.0.delete(pod, uid, None).await,
            Defect::PanicsAtEvictions => std::panic::resume_unwind(Box::new("a defect")),
            _ => self.0.evict(pod, uid).await,
        }
    }
}

fn with_settings(change: fn(&mut Settings)) -> impl Fn(Wiring) -> Wiring + Copy {
    move |wiring| {
        let mut settings = Settings::clone(&wiring.settings.get());
        change(&mut settings);
        Wiring { settings: LiveSettings::fixed(settings), ..wiring }
    }
}

fn with(defect: Defect) -> impl Fn(Wiring) -> Wiring {
    move |wiring| Wiring { cluster: Arc::new(Broken(wiring.cluster.clone(), defect)), ..wiring }
}

#[track_caller]
fn assert_caught(document: &Value, rewire: impl Fn(Wiring) -> Wiring, promise: Promise, words: &str) {
    passing_run(document, 1);
    let report = scenario(document).run_rewired(1, &rewire).unwrap();
    let violation =
        report.promises.iter().find(|result| result.name == promise).and_then(|result| result.violation.as_ref());
    assert!(!report.passed && violation.is_some_and(|how| how.contains(words)), "{:#?}", failures(&report));
}

#[test]
fn no_global_wait_catches_a_wait_for_another_pools_launch() {
    let mut document = example("outage");
    document["timeline"].as_array_mut().unwrap().push(json!({"at": "10s", "apply": ["../manifests/workers.yaml"]}));
    document["expect"] = json!([]);
    assert_caught(&document, with(Defect::WaitsForLaunches), Promise::NoGlobalWait, "has had no decision");
}

#[test]
fn one_home_catches_a_second_claim_for_the_same_pods() {
    assert_caught(&example("slow-boot"), with(Defect::ClaimsTwice), Promise::OneHome, "2 places for 1 waiting pods");
}

#[test]
fn one_home_catches_a_twin_of_a_node_in_its_grace() {
    let impatient = with_settings(|settings| {
        settings.claim.not_ready_grace = Duration::ZERO;
    });
    assert_caught(&example("kubelet-restart"), impatient, Promise::OneHome, "2 places for 1 waiting pods");
}

#[test]
fn progress_catches_a_pool_that_is_passed_over() {
    let blind = Defect::Misreads(Kind::NodePool, |pool| *pool = Value::Null);
    assert_caught(&example("daemon-overhead"), with(blind), Promise::Progress, "a pool could serve it");
}

#[test]
fn no_leak_catches_an_instance_that_is_never_collected() {
    let idle = with_settings(|settings| {
        settings.garbage.interval = Duration::from_secs(86_400);
    });
    assert_caught(&example("orphaned-instance"), idle, Promise::NoLeak, "has run without a claim");
}

#[test]
fn limits_catches_a_launch_over_the_limit() {
    let unlimited = Defect::Misreads(Kind::NodePool, |pool| pool["spec"]["limits"] = json!({}));
    assert_caught(&example("limits"), with(unlimited), Promise::Limits, "has 22 CPUs, and its limit is 20 CPUs");
}

#[test]
fn limits_catches_a_launch_over_the_limit_for_all_pools() {
    let unlimited = with_settings(|settings| {
        settings.provisioner.limits = Settings::default().provisioner.limits;
    });
    let mut document = example("limits");
    document["settings"] = json!({"provisioner": {"limits": {"nodes": 6}}});
    document["expect"] = json!([]);
    assert_caught(&document, unlimited, Promise::Limits, "the cluster has 7 nodes, and its limit is 6 nodes");
}

#[test]
fn progress_catches_pods_whose_partners_were_bought_no_room_for_them() {
    let alone = Defect::Misreads(Kind::Pod, |pod| {
        if pod["spec"]["affinity"].is_object() {
            pod["spec"]["nodeSelector"] = json!({"example.com/nowhere": "true"});
        }
    });
    let workloads = vec![deployment("db", 1, "1500m", &json!({})), deployment("web", 1, "1500m", &beside("db"))];
    let document = with_base([vec![pool_of(&["c5.large", "c5.xlarge"])], workloads].concat(), json!([]), json!([]));
    assert_caught(&document, with(alone), Promise::Progress, "that also holds its partner");
}

#[test]
fn fixed_point_catches_a_roll_that_buys_and_drops_a_node_for_ever() {
    // It never learns that nodes of the new image are smaller, and never tires of trying.
    let stubborn = with_settings(|settings| {
        settings.offerings.remember_sizes_for = Duration::ZERO;
        settings.pool.remember_surprises_for = Duration::ZERO;
        settings.disruption.search.max_vain_rounds = usize::MAX;
    });
    let daemon = json!({"at": "10m", "fault": {"kind": "UnknownDaemon", "percent": 20}});
    for fault in [smaller(), daemon] {
        let own = vec![pool_of(&["c5.2xlarge"]), tight(5)];
        let document = merged(with_base(own, json!([fault, new_image()]), json!([])), json!({"duration": "1h"}));
        assert_caught(&document, stubborn, Promise::FixedPoint, "was bought in vain");
    }
}

#[test]
fn consent_catches_an_overdrawn_budget() {
    let eager =
        Defect::Misreads(Kind::NodePool, |pool| pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "100%"}]));
    assert_caught(&example("scale-up-and-down"), with(eager), Promise::Consent, "its budget allows 1");
}

#[test]
fn consent_catches_a_way_round_a_pod_disruption_budget() {
    assert_caught(
        &example("blocked-drain"),
        with(Defect::DeletesPods),
        Promise::Consent,
        "deleted rather than evicted",
    );
}

#[test]
fn fixed_point_catches_nodes_that_come_and_go_for_ever() {
    let forgetful = Defect::Misreads(Kind::Pod, |pod| {
        if pod["spec"]["nodeName"].is_string() {
            *pod = Value::Null;
        }
    });
    let mut document = example("scale-up-and-down");
    (document["timeline"], document["expect"]) = (json!([]), json!([]));
    assert_caught(&document, with(forgetful), Promise::FixedPoint, "after the last change");
}

#[test]
fn crash_only_catches_a_launch_that_no_object_records() {
    let defect = with(Defect::KeepsLaunchRecordsInMemory);
    assert_caught(&example("daemon-overhead"), defect, Promise::CrashOnly, "no stored claim leads to it");
}

#[test]
fn ownership_catches_a_collector_that_takes_another_cluster_for_its_own() {
    let confused = |mut wiring: Wiring| {
        "other".clone_into(&mut wiring.identity.name);
        wiring.identity.fallback = Some(aws::cluster_in_memory());
        wiring
    };
    let document = json!({"duration": "5m", "timeline": [{"at": "0s", "bystander": {"kind": "OtherCluster"}}]});
    assert_caught(&document, confused, Promise::Ownership, "TerminateInstances was called");
}

#[test]
fn ownership_catches_a_claim_that_is_deleted_for_no_reason() {
    let hasty =
        Defect::Misreads(Kind::Node, |node| node["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z"));
    assert_caught(&example("daemon-overhead"), with(hasty), Promise::Ownership, "was deleted for no reason");
}

#[test]
fn ownership_catches_a_node_that_is_believed_whatever_its_name() {
    let credulous = Defect::Misreads(Kind::NodeClaim, |claim| {
        if claim["status"]["providerID"].is_string() {
            claim["metadata"]["annotations"][names::ADDRESS] = json!("172.16.0.1");
        }
    });
    let mut document = example("daemon-overhead");
    document["timeline"] = json!([{"at": "10s", "bystander": {"kind": "CopiesProviderIdByAddress"}}]);
    document["expect"] = json!([]);
    assert_caught(&document, with(credulous), Promise::Ownership, "is a bystander, and was changed");
}

#[test]
fn no_leftovers_catches_nodes_that_are_never_let_go() {
    let mut document = example("scale-up-and-down");
    document["duration"] = json!("1h");
    let idle = Defect::Misreads(Kind::NodeClaim, |claim| {
        if claim["metadata"]["deletionTimestamp"].is_string() {
            claim["metadata"]["finalizers"] = json!([]);
        }
    });
    assert_caught(&document, with(idle), Promise::NoLeftovers, "has outlived its instance");
}

#[test]
fn no_harm_catches_a_node_that_goes_as_empty_under_a_pod_that_is_stopping() {
    let hasty = Defect::Misreads(Kind::Pod, |pod| {
        if pod["metadata"]["deletionTimestamp"].is_string() {
            *pod = Value::Null;
        }
    });
    let document = with_base(database(), json!([scale_database("5m", 0)]), json!([]));
    assert_caught(&document, with(hasty), Promise::NoHarm, "went as empty");
}

#[test]
fn no_harm_catches_an_instance_that_ends_with_local_data() {
    let blind = Defect::Misreads(Kind::Volume, |volume| volume["spec"]["nodeAffinity"] = Value::Null);
    let document = with_base(with_new_volume("rancher.io/local-path"), json!([scale_database("8m", 0)]), json!([]));
    assert_caught(&document, with(blind), Promise::NoHarm, "with the data of");
}

#[test]
fn no_harm_catches_an_instance_that_ends_while_a_pod_is_being_bound() {
    let blind = Defect::Misreads(Kind::VolumeClaim, |claim| claim["metadata"]["annotations"] = json!({}));
    let timeline = json!([{"at": "90s", "delete": {"kind": "NodeClaim", "name": "*"}}]);
    let unseen = |wiring| {
        let no_nominee = Defect::Misreads(Kind::Pod, |pod| pod["status"]["nominatedNodeName"] = Value::Null);
        with(no_nominee)(with(blind)(wiring))
    };
    let document = with_base(with_new_volume("ebs.csi.aws.com"), timeline, json!([]));
    assert_caught(&document, unseen, Promise::NoHarm, "was being bound");
}

#[test]
fn no_harm_catches_the_eviction_of_a_pod_that_nothing_makes_again() {
    let careless = Defect::Misreads(Kind::Pod, |pod| {
        if pod["metadata"]["name"] == "notebook" {
            let owner =
                json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "a", "controller": true});
            pod["metadata"]["ownerReferences"] = json!([owner]);
        }
    });
    let spec = deployment("notebook", 1, "1", &json!({}))["spec"]["template"]["spec"].take();
    let bare = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "notebook"}, "spec": spec});
    let document = with_base(vec![fleet_pool(json!({})), bare], json!([new_image()]), json!([]));
    assert_caught(&document, with(careless), Promise::NoHarm, "nothing will make it again");
}

#[test]
fn no_harm_catches_a_node_in_use_that_is_given_up_as_a_failed_launch() {
    let blind = Defect::Misreads(Kind::Pod, |pod| {
        if pod["spec"]["nodeName"].is_string() {
            *pod = Value::Null;
        }
    });
    assert_caught(&never_initialized(json!([])), with(blind), Promise::NoHarm, "given up as a failed launch");
}

#[test]
fn no_harm_catches_an_instance_that_ends_under_a_pod_that_tolerates_every_taint() {
    let spares = Defect::Misreads(Kind::Pod, |pod| {
        if pod["metadata"]["labels"]["app"] == "edge" {
            pod["spec"]["tolerations"] = json!([{"key": "karpenter.sh/disrupted", "operator": "Exists"}]);
        }
    });
    let edge = deployment("edge", 1, "1", &json!({"tolerations": [{"operator": "Exists"}]}));
    let document = with_base(vec![fleet_pool(json!({})), edge, budget("edge", 1)], json!([new_image()]), json!([]));
    assert_caught(&document, with(spares), Promise::NoHarm, "terminated under pod");
}

#[test]
fn no_harm_catches_a_mass_ending() {
    let unbraked = with_settings(|settings| {
        settings.disruption.max_forced = 0.2;
    });
    let document = ten_nodes(expiring(), json!([]), json!([]));
    assert_caught(&document, unbraked, Promise::NoHarm, "ends 2 nodes that serve at once, and may end 1");
}

#[test]
fn a_panic_that_is_no_drill_is_counted_even_if_its_replica_crashes_later() {
    let mut document = example("daemon-overhead");
    document["timeline"] =
        json!([{"at": "2m", "delete": {"kind": "NodeClaim", "name": "*"}}, {"at": "3m", "crash": {"for": "1h"}}]);
    document["expect"] = json!([{"measure": "panics", "atLeast": 1}]);
    let report = scenario(&document).run_rewired(1, &with(Defect::PanicsAtEvictions)).unwrap();
    assert!(report.expectations[0].held, "{:#?}", failures(&report));
}

#[test]
fn a_campaign_catches_a_broken_controller_and_shrinks_the_case() {
    let mut campaign = Campaign::new(aws::market().unwrap());
    campaign.rewire = Some(Box::new(with(Defect::DeletesPods)));
    let tally = campaign.run(4..6, std::num::NonZeroUsize::MIN, &|_, _| {});
    let (seed, breach) = tally.breaches.first_key_value().unwrap();
    let whole = campaign::scenario(*seed);
    let (small, found) = campaign.shrink(whole.clone()).unwrap();
    assert_eq!((breach.check.as_str(), found.sort()), ("consent", breach.sort()));
    let length = |document: &Value, list: &str| document[list].as_array().unwrap().len();
    assert!(
        length(&whole, "timeline") > 4 && length(&small, "timeline") <= 2 && length(&small, "manifests") <= 4,
        "{small}"
    );

    let from_file = serde_saphyr::from_str(&serde_saphyr::to_string(&small).unwrap()).unwrap();
    let report = scenario(&from_file).run_rewired(*seed, &with(Defect::DeletesPods)).unwrap();
    assert!(failures(&report).contains(&format!("consent: {}", found.found)), "{:#?}", failures(&report));
    passing_run(&from_file, *seed);
}
