//! The launch record: what a claim stores so that its launch happens exactly once.
//!
//! One CreateFleet call serves many claims but has one client token, and a crash would regroup them. So each
//! member of a batch gets the whole batch written on it before the call is made. Whoever finds an open record
//! can repeat that call, or look its instances up by their tag, and deal them out in the same way.

use std::collections::{BTreeMap, BTreeSet};

use fleetwright_engine::api::{NodeClaim, Tags};
use fleetwright_engine::catalog::CapacityType;
use fleetwright_engine::labels::Labels;
use fleetwright_engine::names;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::clients::reserved_market;
use crate::ports::cloud::{FleetOverride, FleetRequest};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The client token, and the value of the instances' `fleetwright.io/launch` tag.
    pub batch: String,
    /// Counts this claim's batches.
    pub attempt: u32,
    /// Its earlier batches that were called. Any other may have been left open on another member, by a write that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub called: Vec<String>,
    #[serde(flatten)]
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum State {
    /// The call may have been made.
    Open(LaunchBatch),
    Launched(Launched),
    /// The call was made, and has no instance for this claim.
    Empty,
    /// The call was never made.
    Abandoned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaunchBatch {
    pub opened_at: Timestamp,
    /// Each claim's name, and the attempt that this batch is for it.
    pub members: BTreeMap<String, u32>,
    #[serde(rename = "order")]
    pub spec: LaunchSpec,
}

/// What to ask of EC2 for one node. Claims that ask the same share a call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaunchSpec {
    pub capacity_type: CapacityType,
    pub tags: Tags,
    pub choices: Vec<Choice>,
    /// The labels of its reservation, placement and tenancy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, String>,
    /// The types from the best on, where EC2's own prices would put them in another order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranking: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The instance profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// That of the class as the launching replica saw it, which the claim's own may be ahead of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_hash: Option<String>,
}

impl LaunchSpec {
    pub fn pins(&self) -> Labels {
        self.pins.iter().collect()
    }

    pub fn overrides(&self) -> Vec<FleetOverride> {
        let overrides = self.choices.iter().flat_map(|choice| {
            choice.types.iter().flat_map(move |instance_type| {
                choice.subnets.iter().map(move |(zone, subnet)| FleetOverride {
                    priority: self.ranking.iter().position(|own| own == instance_type).map(|at| at as u32),
                    template: choice.template.clone(),
                    instance_type: instance_type.clone(),
                    zone: zone.clone(),
                    subnet_id: subnet.clone(),
                })
            })
        });
        overrides.collect()
    }

    pub fn subnet_of(&self, instance: &Launched) -> Option<&String> {
        self.choice_of(&instance.instance_type)?.subnets.get(&instance.zone)
    }

    pub fn choice_of(&self, instance_type: &String) -> Option<&Choice> {
        self.choices.iter().find(|choice| choice.types.contains(instance_type))
    }
}

/// Types that share a launch template and can each go in each of the subnets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub template: String,
    pub image_id: String,
    /// By zone.
    pub subnets: BTreeMap<String, String>,
    pub types: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launched {
    pub instance_id: String,
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
    pub image_id: String,
}

impl Record {
    /// `Ok(None)` if the claim has no record.
    pub fn of(claim: &NodeClaim) -> Result<Option<Self>, serde_json::Error> {
        claim.annotation(names::LAUNCH).map(serde_json::from_str).transpose()
    }

    pub fn store(&self, claim: &mut NodeClaim) {
        let annotations = claim.metadata.annotations.get_or_insert_default();
        annotations.insert(names::LAUNCH.to_owned(), serde_json::json!(self).to_string());
    }

    /// What the claim's next record has as `called`.
    pub fn all_called(mut self) -> Vec<String> {
        self.called.extend((self.state == State::Empty).then_some(self.batch));
        self.called
    }

    pub fn launched(&self) -> Option<&Launched> {
        match &self.state {
            State::Launched(instance) => Some(instance),
            _ => None,
        }
    }
}

impl LaunchBatch {
    pub fn request(&self, id: &str) -> FleetRequest {
        let mut tags = self.spec.tags.clone();
        tags.insert(names::LAUNCH.to_owned(), id.to_owned());
        FleetRequest {
            client_token: id.to_owned(),
            count: self.members.len() as u32,
            capacity_type: self.spec.capacity_type,
            overrides: self.spec.overrides(),
            tags,
            market: reserved_market(&self.spec.pins()),
            context: self.spec.context.clone(),
        }
    }

    /// Whether the members' records prove that the call was never made, as it waits until all have this batch.
    ///
    /// A member that is gone proves nothing either way.
    pub fn was_never_called(&self, id: &str, records: &BTreeMap<String, Option<Record>>) -> bool {
        self.members.keys().any(|name| match records.get(name) {
            None => false,
            Some(None) => true,
            Some(Some(record)) if record.batch == id => record.state == State::Abandoned,
            Some(Some(record)) => !record.called.iter().any(|called| called == id),
        })
    }

    /// Pairs members with instances, both in order, so that every process comes to the same pairs.
    ///
    /// Pairs that are on record are set aside first, since EC2 stops listing an instance an hour after its end.
    pub fn deal(
        &self,
        id: &str,
        mut instances: Vec<Launched>,
        records: &BTreeMap<String, Option<Record>>,
    ) -> BTreeMap<String, Launched> {
        let on_record = records.iter().filter_map(|(name, record)| {
            Some((name.clone(), record.as_ref().filter(|record| record.batch == id)?.launched()?.clone()))
        });
        let mut dealt: BTreeMap<_, _> = on_record.collect();
        let taken: BTreeSet<_> = dealt.values().map(|instance| instance.instance_id.clone()).collect();
        instances.retain(|instance| !taken.contains(&instance.instance_id));
        instances.sort_by(|a, b| a.instance_id.cmp(&b.instance_id));
        let waiting: Vec<_> = self.members.keys().filter(|name| !dealt.contains_key(*name)).cloned().collect();
        dealt.extend(waiting.into_iter().zip(instances));
        dealt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records are stored on users' objects, so this text must stay readable.
    const STORED: &str = r#"{"batch":"b1","attempt":2,"state":"open","openedAt":"2026-01-01T00:00:00Z",
        "members":{"a":2,"b":1,"c":1},"order":{"capacityType":"spot","tags":{"k":"v"},"choices":[
        {"template":"t","imageId":"ami-1","subnets":{"z1":"s1","z2":"s2"},"types":["m5.large","c5.large"]}]}}"#;

    fn batch() -> LaunchBatch {
        let State::Open(batch) = serde_json::from_str::<Record>(STORED).unwrap().state else { panic!("not open") };
        batch
    }

    fn instance(id: &str) -> Launched {
        let stored = format!(
            r#"{{"instanceId":"{id}","instanceType":"m5.large","zone":"z1","capacityType":"spot","imageId":"ami-1"}}"#
        );
        serde_json::from_str(&stored).unwrap()
    }

    fn record_of_b(record: Option<(&str, u32, State)>) -> BTreeMap<String, Option<Record>> {
        [(
            "b".to_owned(),
            record.map(|(batch, attempt, state)| Record { batch: batch.into(), attempt, called: Vec::new(), state }),
        )]
        .into()
    }

    #[test]
    fn a_stored_record_gives_its_request() {
        let request = batch().request("b1");
        assert_eq!((request.client_token.as_str(), request.count, request.overrides.len()), ("b1", 3, 4));
        assert_eq!(request.tags[names::LAUNCH], "b1");
    }

    #[test]
    fn only_a_member_that_never_had_the_batch_proves_that_it_was_never_called() {
        for (record, never) in [
            (None, true),
            (Some(("other", 1, State::Empty)), true),
            (Some(("b1", 1, State::Abandoned)), true),
            (Some(("b1", 1, State::Empty)), false),
            (Some(("b1", 1, State::Open(batch()))), false),
            (Some(("later", 3, State::Empty)), true),
        ] {
            assert_eq!(batch().was_never_called("b1", &record_of_b(record.clone())), never, "{record:?}");
        }
        assert!(!batch().was_never_called("b1", &BTreeMap::new()));
        let mut record = Record { batch: "b1".into(), attempt: 1, called: Vec::new(), state: State::Empty };
        for later in ["b2", "b3"] {
            record = Record { batch: later.into(), attempt: 2, called: record.all_called(), state: State::Abandoned };
            assert!(!batch().was_never_called("b1", &[("b".to_owned(), Some(record.clone()))].into()));
        }
    }

    #[test]
    fn dealing_again_gives_the_same_pairs() {
        let first = batch().deal("b1", ["i-3", "i-1", "i-2"].map(instance).into(), &BTreeMap::new());
        assert_eq!(first.values().map(|got| got.instance_id.as_str()).collect::<Vec<_>>(), ["i-1", "i-2", "i-3"]);
        let records = record_of_b(Some(("b1", 1, State::Launched(instance("i-2")))));
        for listed in [vec!["i-2", "i-3", "i-1"], vec!["i-1", "i-3"]] {
            assert_eq!(batch().deal("b1", listed.into_iter().map(instance).collect(), &records), first);
        }
    }
}
