//! The sizes that real nodes have reported, which replace the estimates.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Inputs;
use super::images::Image;
use crate::catalog::InstanceType;
use crate::labels::Symbol;
use crate::model::{Claim, Node, Storage};
use crate::names;
use crate::resources::{Resource, Resources};

/// An instance type with an image. All nodes of one build are expected to report the same size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Build {
    instance_type: Symbol,
    /// Empty if the claim does not say.
    image: Symbol,
}

impl Build {
    fn of(claim: &Claim) -> Option<Self> {
        let image = claim.object.status.image_id.as_deref().unwrap_or_default().into();
        Some(Self { instance_type: claim.labels.get(names::INSTANCE_TYPE)?.clone(), image })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Report {
    memory: i64,
    allocatable: Resources,
}

impl Report {
    fn of(node: &Node, storage: &Storage) -> Self {
        let limit = storage.limits.get(&node.name).and_then(|limits| limits.get(&Symbol::from(names::EBS_DRIVER)));
        let allocatable = node.allocatable.with(Resource::EbsVolumes, limit.map_or(i64::MAX, |limit| (*limit).into()));
        Self { memory: node.capacity[Resource::Memory], allocatable }
    }

    fn least(self, other: Self) -> Self {
        Self { memory: self.memory.min(other.memory), allocatable: self.allocatable.each_min(&other.allocatable) }
    }
}

/// Whether less than expected is reported of some basic resource. An amount of zero counts as not reported.
fn is_short(reported: &Resources, expected: &Resources) -> bool {
    Resource::BASIC.iter().any(|resource| (1..expected[*resource]).contains(&reported[*resource]))
}

/// By build, the least that its nodes have reported.
#[derive(Clone, Debug, Default)]
pub struct Learned {
    reports: BTreeMap<Build, Report>,
    /// When the newest claim behind each report was made.
    newest: BTreeMap<Build, Option<Timestamp>>,
}

/// Equal if they give the same sizes.
impl PartialEq for Learned {
    fn eq(&self, other: &Self) -> bool {
        self.reports == other.reports
    }
}

impl Learned {
    /// Replaces what is known of each build that has a node now, and returns those builds.
    ///
    /// If a newer node reported a smaller size and has since gone, older nodes do not raise the size again: the next
    /// node will be like the newer one.
    pub fn observe<'a>(&mut self, nodes: impl Iterator<Item = (&'a Claim, &'a Node)>, storage: &Storage) -> Vec<Build> {
        let mut fresh = BTreeMap::<Build, (Report, Option<Timestamp>)>::new();
        for (claim, node) in nodes.filter(|(_, node)| node.capacity[Resource::Memory] > 0) {
            let Some(build) = Build::of(claim) else { continue };
            let seen = Report::of(node, storage);
            let (least, newest) = fresh.entry(build).or_insert((seen, None));
            *least = least.least(seen);
            *newest = claim.created().max(*newest);
        }
        let mut confirmed = Vec::new();
        for (build, (report, newest)) in fresh {
            if let Some(held) = self.reports.get_mut(&build)
                && is_short(&held.allocatable, &report.allocatable)
                && self.newest.get(&build) > Some(&newest)
            {
                *held = held.least(report);
            } else {
                self.reports.insert(build.clone(), report);
                self.newest.insert(build.clone(), newest);
                confirmed.push(build);
            }
        }
        confirmed
    }

    /// Drops a build's report, and returns whether there was one.
    pub fn forget(&mut self, build: &Build) -> bool {
        self.newest.remove(build);
        self.reports.remove(build).is_some()
    }

    /// Whether a node reports less allocatable than `expected`.
    pub fn falls_short(node: &Node, expected: &Resources) -> bool {
        node.capacity[Resource::Memory] > 0 && is_short(&node.allocatable, expected)
    }
}

/// A witness is an instance type of which some node has reported its size, on an image that the class selects now.
struct Witness {
    memory_mib: u32,
    /// How much less memory it has than was estimated.
    below_estimate: i64,
    /// How much less than on an earlier image, if it has run one.
    below_earlier: Option<i64>,
}

/// The size of each type with the images that a class selects now.
pub(super) struct Sizes<'a> {
    inputs: &'a Inputs<'a>,
    witnesses: Vec<Witness>,
}

impl<'a> Sizes<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        let mut sizes = Self { inputs, witnesses: Vec::new() };
        for (build, report) in &inputs.learned.reports {
            if inputs.images.iter().any(|image| image.id == build.image)
                && let Some(kind) = inputs.market.instance_type(&build.instance_type)
            {
                sizes.witnesses.push(Witness {
                    memory_mib: kind.memory_mib,
                    below_estimate: inputs.sizing.estimated_memory(kind) - report.memory,
                    below_earlier: sizes.on_other_images(build).map(|earlier| earlier.memory - report.memory),
                });
            }
        }
        sizes
    }

    /// The least that the build's type has reported on any other image.
    fn on_other_images(&self, build: &Build) -> Option<Report> {
        let first = Build { image: Symbol::default(), ..build.clone() };
        let reports = self.inputs.learned.reports.range(first..);
        let of_type = reports.take_while(|(other, _)| other.instance_type == build.instance_type);
        of_type.filter(|(other, _)| other.image != build.image).map(|(_, report)| *report).reduce(Report::least)
    }

    /// A type's capacity and its allocatable part.
    pub fn of(&self, kind: &InstanceType, image: &Image) -> (Resources, Resources) {
        let Inputs { class, sizing, learned, .. } = self.inputs;
        let build = Build { instance_type: (&kind.name).into(), image: image.id.clone() };
        let own = learned.reports.get(&build).copied();
        let report = own.or_else(|| self.on_other_images(&build));
        let memory = own.map_or_else(|| self.likely_memory(kind, report), |own| own.memory);
        let (capacity, mut allocatable) = sizing.of(kind, class, Some(memory));
        if let Some(report) = report {
            for resource in Resource::BASIC.into_iter().filter(|resource| report.allocatable[*resource] > 0) {
                allocatable[resource] = allocatable[resource].min(report.allocatable[resource]);
            }
            if report.allocatable[Resource::EbsVolumes] < i64::MAX {
                allocatable[Resource::EbsVolumes] = report.allocatable[Resource::EbsVolumes];
            }
        }
        (capacity, allocatable)
    }

    /// The memory of a type that has not run this image yet. It is expected to fall short as the witness nearest in
    /// size does.
    fn likely_memory(&self, kind: &InstanceType, earlier: Option<Report>) -> i64 {
        let estimate = self.inputs.sizing.estimated_memory(kind);
        let shortfall = self.scaled_loss(kind, |witness| Some(witness.below_estimate));
        let Some(earlier) = earlier else { return estimate - shortfall };
        let as_before = earlier.memory - self.scaled_loss(kind, |witness| witness.below_earlier);
        // If no witness has less than its estimate, the estimate is too low, and the type's own earlier report is
        // better.
        if shortfall > 0 { as_before.min(estimate - shortfall) } else { as_before }
    }

    /// The memory that the nearest witness has lost, scaled to this type's size. It is at most doubled, so that a tiny
    /// node's fixed overhead does not shrink huge types. It is at most half the type's memory, so that one broken node
    /// rules out no other type.
    fn scaled_loss(&self, kind: &InstanceType, loss_of: impl Fn(&Witness) -> Option<i64>) -> i64 {
        let ratio_to = |witness: &Witness| f64::from(kind.memory_mib) / f64::from(witness.memory_mib.max(1));
        let losses = self.witnesses.iter().filter_map(|witness| Some((ratio_to(witness), loss_of(witness)?)));
        let nearest = losses.min_by(|a, b| a.0.ln().abs().total_cmp(&b.0.ln().abs()).then(b.1.cmp(&a.1)));
        let scaled = nearest.map_or(0, |(ratio, loss)| (loss.max(0) as f64 * ratio.min(2.0)).ceil() as i64);
        scaled.min(self.inputs.sizing.estimated_memory(kind) / 2)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::NodeClassSpec;
    use crate::catalog::Catalog;
    use crate::error::decode;
    use crate::offerings::capacity::Sizing;

    const MIB: i64 = 1 << 20;

    /// A node's type, its image, the minute of its launch, and its memory in MiB.
    type Seen<'a> = (&'a str, &'a str, u32, i64);

    fn observe(learned: &mut Learned, nodes: &[Seen<'_>]) {
        let parse = |(kind, image, minute, mib): &Seen<'_>| {
            let created = format!("2026-01-01T00:{minute:02}:00Z");
            let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
            let claim = json!({
                "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
                "metadata": {"name": "a", "creationTimestamp": created, "labels": {names::INSTANCE_TYPE: kind}},
                "spec": {"nodeClassRef": class, "requirements": []}, "status": {"imageID": image},
            });
            let node = json!({"metadata": {"name": "a"}, "status": {"capacity": {"memory": format!("{mib}Mi")}}});
            (Claim::of(decode(&claim).unwrap()), Node::of(&decode(&node).unwrap()).unwrap())
        };
        let nodes = Vec::from_iter(nodes.iter().map(parse));
        learned.observe(nodes.iter().map(|(claim, node)| (claim, node)), &Storage::default());
    }

    fn memory_mib(learned: &Learned, kind: &str, image: &str) -> i64 {
        let market = Catalog::built_in().market("us-east-1").unwrap();
        let class = json!({"amiSelectorTerms": [], "subnetSelectorTerms": [], "securityGroupSelectorTerms": []});
        let inputs = Inputs {
            market: &market,
            class: &decode::<NodeClassSpec>(&class).unwrap(),
            zones: &BTreeMap::new(),
            images: &[Image::new(image, &[]).unwrap()],
            sizing: Sizing::default(),
            learned,
            reservations: &[],
            placement_group: None,
            overlay_set: &Default::default(),
        };
        let (capacity, _) = Sizes::new(&inputs).of(market.instance_type(kind).unwrap(), &inputs.images[0]);
        capacity[Resource::Memory] / MIB
    }

    #[test]
    fn a_node_that_reports_next_to_no_memory_leaves_other_types_half_of_theirs() {
        let mut learned = Learned::default();
        let estimate = memory_mib(&learned, "m6i.large", "image");
        observe(&mut learned, &[("m5.large", "image", 0, 1)]);
        assert_eq!(memory_mib(&learned, "m6i.large", "image"), estimate / 2);
    }

    #[test]
    fn what_one_type_loses_with_a_new_image_is_expected_of_the_others() {
        let old = [("m5.large", "old", 0, 7900), ("m6i.large", "old", 0, 7950)];
        for (reported, expected) in [(7900, 7950), (7800, 7850), (6000, 6000)] {
            let mut learned = Learned::default();
            observe(&mut learned, &old);
            assert_eq!(memory_mib(&learned, "m6i.large", "new"), 7950);
            observe(&mut learned, &[old[0], old[1], ("m5.large", "new", 9, reported)]);
            observe(&mut learned, &old);
            assert_eq!(memory_mib(&learned, "m5.large", "new"), reported);
            assert_eq!(memory_mib(&learned, "m6i.large", "new"), expected);
            assert_eq!(memory_mib(&learned, "m5.large", "old"), 7900);
        }
    }

    #[test]
    fn only_a_later_node_overrules_a_small_one_that_is_gone() {
        let old = ("m5.large", "image", 0, 7900);
        let mut learned = Learned::default();
        observe(&mut learned, &[old, ("m5.large", "image", 5, 6000)]);
        observe(&mut learned, &[old]);
        assert_eq!(memory_mib(&learned, "m5.large", "image"), 6000);
        observe(&mut learned, &[old, ("m5.large", "image", 9, 7900)]);
        assert_eq!(memory_mib(&learned, "m5.large", "image"), 7900);
    }
}
