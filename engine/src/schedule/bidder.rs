//! A pool's side of the auction: what it would charge for each class, and the nodes for those it wins.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use internment::ArcIntern;

use super::batch::Demand;
use super::menu::{self, Menu};
use super::options::{self, Flexibility, NewNode};
use super::pack::{self, Bin, Item};
use super::refusal;
use crate::labels::Labels;
use crate::model::{Daemon, Headroom, Placement, PodId, Pool};
use crate::offerings::{Exclusion, OfferingSet, Offerings};
use crate::price::Price;
use crate::requirements::Requirements;

/// All that a pool needs in order to bid and pack. It can be sent to another thread.
#[derive(Clone, Debug)]
pub struct Bidder {
    pub pool: Arc<Pool>,
    pub offerings: Arc<Offerings>,
    pub daemons: Vec<Arc<Daemon>>,
    pub exclusions: Vec<Exclusion>,
    pub headroom: Headroom,
    pub flexibility: Flexibility,
}

#[derive(Clone, Debug)]
pub struct Bid {
    /// For each demand, a price for all its pods, or the reason why there is none.
    pub quotes: Vec<Result<Price, String>>,
}

/// The nodes for an award. Pods that are on none of them go back to the auction.
#[derive(Clone, Debug, Default)]
pub struct Packing {
    pub nodes: Vec<NewNode>,
    /// Why pods were left out, if any were.
    pub shortfall: String,
}

/// What a kind of pod can have from the pool, under one choice of custom labels.
struct Shelf<'a> {
    custom: Requirements,
    menu: Rc<Menu<'a>>,
    bins: Vec<Bin>,
}

/// The nodes that a kind of pod accepts, and the daemons that it shuns.
type Taste = (ArcIntern<Placement>, Vec<PodId>);

/// The work that the classes of one bid or one packing share.
struct Workspace<'a> {
    bidder: &'a Bidder,
    open: OfferingSet,
    menus: BTreeMap<Labels, Rc<Menu<'a>>>,
    shelves: HashMap<Taste, Rc<[Shelf<'a>]>>,
}

impl<'a> Workspace<'a> {
    fn new(bidder: &'a Bidder) -> Self {
        let open = bidder.offerings.without(bidder.offerings.matching(&bidder.pool.requirements), &bidder.exclusions);
        Self { bidder, open, menus: BTreeMap::new(), shelves: HashMap::new() }
    }

    fn menu(&mut self, custom: &Requirements) -> Rc<Menu<'a>> {
        let Bidder { pool, offerings, daemons, .. } = self.bidder;
        let build = |labels: &Labels| Rc::new(Menu::new(pool, offerings, daemons, labels.clone()));
        self.menus.entry(custom.witness()).or_insert_with_key(build).clone()
    }

    fn shelves(&mut self, demand: &Demand) -> Rc<[Shelf<'a>]> {
        let key = (demand.placement.clone(), demand.shuns.clone());
        if let Some(known) = self.shelves.get(&key) {
            return known.clone();
        }
        let pool = &self.bidder.pool;
        let terms = demand.placement.terms.iter().filter(|_| demand.placement.tolerates(&pool.taints));
        let mut choices: Vec<_> = terms.filter_map(|term| menu::custom_requirements(pool, term).ok()).collect();
        choices.sort();
        choices.dedup();
        let shelf = |custom| {
            let menu = self.menu(&custom);
            let bins = pack::bins(&menu, &[menu.accepted_by(demand, &self.open)], &self.bidder.headroom);
            Shelf { custom, menu, bins }
        };
        let shelves: Rc<[_]> = choices.into_iter().map(shelf).collect();
        self.shelves.insert(key, shelves.clone());
        shelves
    }

    /// The lowest price for the demand by itself, and the custom labels that go with it.
    fn quote(&mut self, demand: &Demand) -> Option<(Price, Requirements)> {
        let shelves = self.shelves(demand);
        let quotes = shelves.iter().filter_map(|shelf| Some((price_alone(demand, shelf)?, shelf)));
        quotes.min_by_key(|(price, _)| *price).map(|(price, shelf)| (price, shelf.custom.clone()))
    }
}

/// Full nodes of one type, and the cheapest node that takes the rest.
fn price_alone(demand: &Demand, shelf: &Shelf<'_>) -> Option<Price> {
    let most = demand.marks.room_beside(&Default::default());
    let sizes: Vec<_> = (shelf.bins.iter())
        .map(|bin| (demand.requests.times_in(&bin.room).min(most), shelf.menu.offerings.get(bin.offering).price))
        .filter(|(holds, _)| *holds > 0)
        .collect();
    let for_rest = |rest| sizes.iter().find(|(holds, _)| rest > 0 && *holds >= rest).map(|(_, price)| *price);
    let total = |(holds, price): &(u32, Price)| {
        price.times(demand.count / holds) + for_rest(demand.count % holds).unwrap_or_default()
    };
    sizes.iter().map(total).min()
}

impl Bidder {
    pub fn bid(&self, demands: &[Demand]) -> Bid {
        let mut workspace = Workspace::new(self);
        let quote = |demand| match workspace.quote(demand) {
            Some((price, _)) => Ok(price),
            None => Err(refusal::explain(self, demand, |custom| workspace.menu(custom))),
        };
        Bid { quotes: demands.iter().map(quote).collect() }
    }

    /// Chooses nodes for the demands, and charges them to this bidder's headroom.
    pub fn pack(&mut self, demands: &[Demand]) -> Packing {
        let mut workspace = Workspace::new(self);
        let mut headroom = self.headroom;
        let mut loads = Vec::new();
        for (custom, members) in groups(&mut workspace, demands) {
            let menu = workspace.menu(&custom);
            loads.extend(pack_group(&menu, &workspace.open, demands, &members, &mut headroom));
        }
        // Alternatives come last, from the headroom that is left, so that they never cost another node its place.
        let nodes = loads.into_iter().enumerate();
        let nodes = nodes.map(|(turn, load)| options::widen(load, turn, &self.flexibility, &mut headroom)).collect();
        self.headroom = headroom;
        Packing { nodes, shortfall: format!("the limits of pool {} are reached", self.pool.name) }
    }
}

/// Sorts demands into groups that can agree on one value for each custom label, and so share nodes.
fn groups(workspace: &mut Workspace<'_>, demands: &[Demand]) -> Vec<(Requirements, Vec<usize>)> {
    let mut by_custom = BTreeMap::<Requirements, Vec<usize>>::new();
    for (at, demand) in demands.iter().enumerate().filter(|(_, demand)| demand.count > 0) {
        if let Some((_, custom)) = workspace.quote(demand) {
            by_custom.entry(custom).or_default().push(at);
        }
    }
    let mut groups: Vec<(Requirements, Vec<usize>)> = Vec::new();
    for (custom, members) in by_custom {
        // Other labels can bring other daemons, so a merger must leave every pod a node that holds it.
        let mut works = |merged: &Requirements, before: &Requirements, members: &[usize]| {
            merged.witness() == before.witness() || {
                let menu = workspace.menu(merged);
                members.iter().map(|at| &demands[*at]).all(|demand| {
                    menu.accepted_by(demand, &workspace.open).ones().any(|at| menu.holds(at, &demand.requests))
                })
            }
        };
        let host = groups.iter_mut().find_map(|group| {
            let merged = group.0.and(&custom);
            let agrees =
                merged.is_satisfiable() && works(&merged, &custom, &members) && works(&merged, &group.0, &group.1);
            agrees.then_some((group, merged))
        });
        match host {
            Some((group, merged)) => *group = (merged, [&group.1[..], &members].concat()),
            None => groups.push((custom, members)),
        }
    }
    groups
}

fn pack_group<'a>(
    menu: &Rc<Menu<'a>>,
    open: &OfferingSet,
    demands: &[Demand],
    members: &[usize],
    headroom: &mut Headroom,
) -> Vec<options::Load<'a>> {
    // A lane is a set of offerings that some pods accept. Most batches have very few.
    let mut lanes: Vec<OfferingSet> = Vec::new();
    let mut lane_of = HashMap::new();
    let mut items = Vec::new();
    for demand in members.iter().map(|at| &demands[*at]) {
        let lane = *lane_of.entry((&demand.placement, &demand.shuns)).or_insert_with(|| {
            let accepted = menu.accepted_by(demand, open);
            lanes.iter().position(|lane| *lane == accepted).unwrap_or_else(|| {
                lanes.push(accepted);
                lanes.len() - 1
            })
        });
        items.push(Item { size: demand.requests, count: demand.count, lane, marks: demand.marks.clone() });
    }
    let bins = pack::bins(menu, &lanes, headroom);
    let load = |filled: pack::Filled| {
        let used: FixedBitSet = filled.pods.iter().map(|(item, _)| items[*item].lane).collect();
        options::Load {
            menu: menu.clone(),
            offering: bins[filled.bin].offering,
            accepted: used.ones().fold(open.clone(), |accepted, lane| &accepted & &lanes[lane]),
            requests: filled.used,
            pods: filled.pods.into_iter().map(|(item, count)| (members[item], count)).collect(),
        }
    };
    pack::pack(&items, &bins, headroom).into_iter().map(load).collect()
}
