//! Whether the caller may do in the cluster all that the controller does.

use std::collections::BTreeMap;

use fleetwright_actors::cluster::index::WATCHED;
use fleetwright_actors::controller::Election;
use fleetwright_actors::ports::cluster::Kind;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use serde_json::json;

use super::Setup;
use super::check::{Check, listed, quoted};
use super::kubernetes::custom_kinds;
use crate::commands::remote::Remote;

const NAME: &str = "rbac";
const REVIEWS_IN_FLIGHT: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Need<'a> {
    /// Empty for the whole cluster.
    namespace: &'a str,
    kind: Kind,
    subresource: &'a str,
    verb: &'a str,
}

impl Need<'_> {
    fn resource(&self) -> String {
        format!("{}/{}", self.kind.names().2, self.subresource).trim_end_matches('/').to_owned()
    }
}

fn needs<'a>(setup: &Setup, election: Option<&'a Election>) -> Vec<Need<'a>> {
    let mut all = Vec::new();
    let mut add = |namespace, kind, subresource, verbs: &[&'static str]| {
        all.extend(verbs.iter().map(|verb| Need { namespace, kind, subresource, verb }));
    };
    for kind in WATCHED.into_iter().chain(custom_kinds(&setup.settings)) {
        add("", kind, "", &["get", "list", "watch"]);
    }
    if !setup.is_shadow {
        custom_kinds(&setup.settings).for_each(|kind| add("", kind, "status", &["patch"]));
        add("", Kind::NodeClaim, "", &["create", "patch", "delete"]);
        add("", Kind::NodePool, "", &["patch"]);
        add("", Kind::NodeClass, "", &["patch"]);
        add("", Kind::Node, "", &["patch", "delete"]);
        add("", Kind::Event, "", &["create"]);
        add("", Kind::Pod, "", &["delete"]);
        add("", Kind::Pod, "eviction", &["create"]);
        add("", Kind::Pod, "status", &["patch"]);
    }
    if let Some(election) = election {
        add(&election.namespace, Kind::Lease, "", &["list", "create", "patch", "delete"]);
    }
    all.sort();
    all.dedup();
    all
}

pub async fn check(remote: &Remote, setup: &Setup, election: Option<&Election>) -> Check {
    let (server, needs) = (&remote.server, needs(setup, election));
    let review = async |need: &Need<'_>| {
        let given = |text: &str| Some(text.to_owned());
        let attributes = ResourceAttributes {
            group: given(need.kind.names().0),
            resource: given(need.kind.names().2),
            subresource: given(need.subresource),
            namespace: given(need.namespace),
            verb: given(need.verb),
            ..ResourceAttributes::default()
        };
        server.allows(attributes).await
    };
    let answers = futures::stream::iter(&needs).map(review).buffered(REVIEWS_IN_FLIGHT).try_collect::<Vec<_>>();
    let (user, answers) = match tokio::try_join!(server.user(), answers) {
        Ok(both) => both,
        Err(error) => {
            let detail = format!("cannot be checked without selfsubjectreviews and selfsubjectaccessreviews: {error}");
            return Check::warning(NAME, detail, "kubectl auth can-i --list");
        }
    };
    let lacking = Vec::from_iter(needs.iter().zip(answers).filter(|(_, is_allowed)| !is_allowed).map(|(need, _)| need));
    if lacking.is_empty() {
        return Check::ok(NAME, format!("{user} may do all that the controller does"));
    }
    let detail =
        format!("{user} may not {}", listed(lacking.iter().map(|need| format!("{} {}", need.verb, need.resource()))));
    Check::failed(NAME, detail, remedy(&user, &lacking))
}

/// Grants what is lacking, and no more.
fn remedy(user: &str, lacking: &[&Need<'_>]) -> String {
    const GROUP: &str = "rbac.authorization.k8s.io";
    let mut rules = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for need in lacking {
        rules
            .entry(need.namespace)
            .or_default()
            .entry((need.kind.names().0, need.resource()))
            .or_default()
            .push(need.verb);
    }
    let items = rules.into_iter().flat_map(|(namespace, rules)| {
        let (kind, version) = (if namespace.is_empty() { "ClusterRole" } else { "Role" }, format!("{GROUP}/v1"));
        let metadata = json!({"name": "fleetwright-lacking", "namespace": namespace});
        let rule = |((group, resource), verbs)| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        let rules = Vec::from_iter(rules.into_iter().map(rule));
        [
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": GROUP, "kind": kind, "name": metadata["name"]},
                "subjects": [{"apiGroup": GROUP, "kind": "User", "name": user}],
            }),
        ]
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)});
    format!("printf %s {} | kubectl auth reconcile -f -", quoted(&list.to_string()))
}
