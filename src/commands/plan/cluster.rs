//! The cluster that a set of manifests stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::error::{FieldError, decode};
use fleetwright_engine::labels::{Labels, Symbol};
use fleetwright_engine::model::{NamespacedName, Pod, PoolEntry, Snapshot};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde_json::json;

use crate::input::{BadInput, Manifest, Typed};
use crate::output;

/// Each takes some hundred bytes, however short its manifest.
const MOST_PODS: usize = 2_000_000;

pub fn snapshot(manifests: &[Manifest]) -> Result<Snapshot, BadInput> {
    let mut snapshot = Snapshot::default();
    let (mut pods, mut workloads, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
    for (at, manifest) in manifests.iter().enumerate() {
        let Some(typed) = manifest.typed()? else { continue };
        let name = match manifest.object["metadata"]["generateName"].as_str() {
            Some(start) if manifest.name().is_empty() => format!("{start}{at}"),
            _ => manifest.name().to_owned(),
        };
        let id = NamespacedName { namespace: manifest.namespace().into(), name: name.into() };
        let at_field = |error| manifest.at_field(&error);
        match typed {
            Typed::Pool(pool) => _ = snapshot.pools.insert(id.name, PoolEntry::of(*pool)),
            Typed::Class(class) => _ = snapshot.classes.insert(id.name, class.into()),
            Typed::Overlay(overlay) => _ = snapshot.overlays.insert(id.name, overlay.into()),
            Typed::Buffer(buffer) => buffers.push((manifest, buffer)),
            Typed::Node(node) => _ = snapshot.set_node(&id.name, Some(*node)),
            Typed::Context(kind) => _ = snapshot.set_context(kind, &id, Some(&manifest.object)).map_err(at_field)?,
            // Pods come last, as any manifest may change what admission makes of them.
            Typed::Pod(pod) => pods.push((manifest, id, *pod)),
            Typed::Workload(workload) => workloads.push((manifest, id, workload)),
        }
    }
    assume_missing_classes(&mut snapshot)?;
    for (manifest, buffer) in buffers {
        let (kind, name) = buffer.source().map_err(|error| manifest.at_field(&error))?;
        let wanted = (kind, manifest.namespace(), name);
        let source = manifests.iter().find(|other| (other.kind(), other.namespace(), other.name()) == wanted);
        let missing = || manifest.error(format!("the {kind} {name} that it refers to is not given"));
        let source = source.ok_or_else(missing)?;
        let pods = buffer.pods(&source.object, snapshot.admission()).map_err(|error| manifest.at_field(&error))?;
        snapshot.virtual_pods.extend(pods.into_iter().map(|pod| (pod.id.clone(), pod)));
        if snapshot.virtual_pods.len() > MOST_PODS {
            return Err(manifest.error(format!("a plan holds at most {MOST_PODS} pods")));
        }
    }

    // By namespace and labels, the given pods that count towards a workload.
    let mut alive = BTreeMap::<Symbol, BTreeMap<Labels, usize>>::new();
    for (manifest, id, pod) in pods {
        let Some(pod) = admitted(&snapshot, &id, pod).map_err(|error| manifest.at_field(&error))? else { continue };
        if pod.deleted_by.is_none() {
            *alive.entry(id.namespace.clone()).or_default().entry(pod.labels.clone()).or_default() += 1;
        }
        snapshot.set_pod(&id, Some(pod), Timestamp::UNIX_EPOCH);
    }

    let given: BTreeSet<_> =
        workloads.iter().map(|(manifest, ..)| (manifest.kind(), manifest.namespace(), manifest.name())).collect();
    let mut total = 0;
    for (manifest, id, workload) in workloads {
        // A ReplicaSet's pods are those of its Deployment, where both are given.
        let mut owners = manifest.object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        if owners.any(|owner| {
            let [kind, name] = ["kind", "name"].map(|field| owner[field].as_str().unwrap_or_default());
            given.contains(&(kind, manifest.namespace(), name))
        }) {
            continue;
        }
        let own =
            alive.get(&id.namespace).into_iter().flatten().filter(|(labels, _)| workload.selector.matches(labels));
        let lacking = workload.replicas.saturating_sub(own.map(|(_, count)| count).sum());
        total += lacking;
        if total > MOST_PODS {
            return Err(manifest.error(format!("spec.replicas: a plan holds at most {MOST_PODS} pods")));
        }
        let template = workload.template;
        let sample = core::Pod { metadata: template.metadata.unwrap_or_default(), spec: template.spec, status: None };
        let sample =
            admitted(&snapshot, &id, sample).map_err(|error| manifest.at_field(&error.under("spec.template")))?;
        let Some(mut sample) = sample else { continue };
        sample.volumes.extend(workload.volumes);
        let ids = (workload.first_ordinal..)
            .map(|at| NamespacedName { name: format!("{}-{at}", id.name).into(), ..id.clone() });
        let ids: Vec<_> = ids.filter(|id| snapshot.pod(id).is_none()).take(lacking).collect();
        for id in ids {
            snapshot.set_pod(&id, Some(Pod { id: id.clone(), ..sample.clone() }), Timestamp::UNIX_EPOCH);
        }
    }
    Ok(snapshot)
}

/// The pod as the API server would store it, and as kube-scheduler would leave it if it is not bound.
fn admitted(snapshot: &Snapshot, id: &NamespacedName, mut pod: core::Pod) -> Result<Option<Pod>, FieldError> {
    (pod.metadata.namespace, pod.metadata.name) = (Some(id.namespace.to_string()), Some(id.name.to_string()));
    if let Some(spec) = pod.spec.as_mut().filter(|spec| spec.node_name.is_none()) {
        snapshot.admission().admit(&id.namespace, spec);
    }
    Ok(Pod::of(&pod)?.map(|pod| Pod { unschedulable: true, ..pod }))
}

fn assume_missing_classes(snapshot: &mut Snapshot) -> Result<(), BadInput> {
    for pool in snapshot.pools.values().filter_map(|entry| entry.parsed.as_ref().ok()) {
        let name = &pool.class_name;
        if !snapshot.classes.contains_key(name) {
            output::tell(format_args!("notice: EC2NodeClass {name} is not given; taking it as AL2023 with defaults"));
            let amis = json!([{"alias": "al2023@latest"}]);
            let spec = json!({"amiSelectorTerms": amis, "subnetSelectorTerms": [], "securityGroupSelectorTerms": []});
            let spec = decode(&spec).map_err(|error| BadInput::new(name, error))?;
            snapshot.classes.insert(name.clone(), Arc::new(NodeClass::new(Default::default(), spec)));
        }
    }
    Ok(())
}
