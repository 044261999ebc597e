//! The work that the classes of one bid or one packing share.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use internment::ArcIntern;

use super::bidder::{Attempt, Bidder, Quote};
use super::bins;
use super::compatible_offerings::{Aisle, Shelf};
use super::launch_options::Load;
use super::min_values;
use super::pool_offerings::{self, Menu};
use crate::catalog::CapacityType;
use crate::labels::{Labels, Symbol};
use crate::model::{Headroom, Placement};
use crate::names;
use crate::offerings::OfferingSet;
use crate::price::Price;
use crate::requirements::{Requirement, Requirements};
use crate::resources::{Resource, Resources};
use crate::schedule::demand::{Company, Demand};
use crate::schedule::packing::{self, Bin, Item};

/// The choices of custom labels multiply with each topology key.
const MOST_CUSTOM_CELLS: usize = 256;

/// All that decides a pod's shelves. Its size does only where the pool has `minValues`, or it asks for an optional resource.
type Taste = (ArcIntern<Placement>, Company, bool, Option<Resources>);

pub(crate) struct Workspace<'a> {
    bidder: &'a Bidder,
    pub keeps_roamers_apart: bool,
    open: OfferingSet,
    menus: BTreeMap<Labels, Rc<Menu<'a>>>,
    shelves: HashMap<Taste, Rc<[Shelf<'a>]>>,
    /// By the topology keys too.
    aisles: HashMap<(Taste, Vec<Symbol>), Rc<[Aisle<'a>]>>,
}

impl<'a> Workspace<'a> {
    pub fn new(bidder: &'a Bidder) -> Self {
        let open = bidder.available(bidder.offerings.matching(&bidder.pool.requirements));
        let (keeps_roamers_apart, menus, shelves, aisles) = Default::default();
        Self { bidder, keeps_roamers_apart, open, menus, shelves, aisles }
    }

    pub fn menu(&mut self, custom: &Requirements) -> Rc<Menu<'a>> {
        let Bidder { pool, offerings, daemons, .. } = self.bidder;
        let build = |labels: &Labels| Rc::new(Menu::new(pool, offerings, daemons, labels.clone()));
        self.menus.entry(custom.witness()).or_insert_with_key(build).clone()
    }

    /// `sizes` are the pods that must have a bin if they can, each with its lane.
    fn bins(
        &self,
        menu: &Menu<'_>,
        lanes: &[OfferingSet],
        sizes: &[(usize, Resources)],
        headroom: &Headroom,
    ) -> Vec<Bin> {
        let bins = bins::worth_packing(menu, lanes, &sizes.iter().map(|(_, size)| *size).sum(), headroom);
        if self.bidder.pool.min_values.is_empty() {
            bins
        } else {
            min_values::bins(self.bidder, menu, lanes, &bins, sizes, headroom)
        }
    }

    fn taste(&self, demand: &Demand) -> Taste {
        let is_special = Resource::OPTIONAL.iter().any(|own| demand.requests[*own] > 0);
        let size = (is_special || !self.bidder.pool.min_values.is_empty()).then_some(demand.requests);
        (demand.placement.clone(), demand.company.clone(), demand.is_fussy, size)
    }

    fn shelves(&mut self, demand: &Demand) -> Rc<[Shelf<'a>]> {
        let (pool, key) = (&self.bidder.pool, self.taste(demand));
        if let Some(known) = self.shelves.get(&key) {
            return known.clone();
        }
        let terms = demand.placement.terms.iter().filter(|_| pool_offerings::untolerated(pool, demand).is_none());
        let mut choices: Vec<_> =
            terms.filter_map(|term| pool_offerings::custom_requirements(pool, term).ok()).collect();
        choices.sort();
        choices.dedup();
        // Another value of a label may bring other daemons. The open choice comes first, and so wins a tie.
        let terms = self.bidder.daemons.iter().flat_map(|daemon| &daemon.class.placement.terms);
        let keys: BTreeSet<_> = terms.flat_map(|term| term.iter().map(|(key, _)| key)).collect();
        let others = choices.iter().flat_map(|open| {
            pinned(open, keys.iter().copied()).into_iter().filter(|other| other.witness() != open.witness())
        });
        choices.extend(Vec::from_iter(others));
        let shelf = |custom| {
            let menu = self.menu(&custom);
            let lanes = [menu.accepted_by(demand, &self.open)];
            Shelf::new(self.bins(&menu, &lanes, &[(0, demand.requests)], &self.bidder.headroom), custom, menu)
        };
        let shelves: Rc<[_]> = choices.into_iter().map(shelf).collect();
        self.shelves.insert(key, shelves.clone());
        shelves
    }

    pub fn quote(&mut self, demand: &Demand) -> Option<Quote> {
        let (price, bulk_price) = self.shelves(demand).iter().filter_map(|shelf| shelf.prices(demand)).min()?;
        let cells = if demand.keys.is_empty() {
            Vec::new()
        } else {
            Some(self.cells(demand)).filter(|cells| !cells.is_empty())?
        };
        Some(Quote { price, bulk_price, cells })
    }

    /// The offerings that the pods accept, by their values of the demand's topology keys.
    fn aisles(&mut self, demand: &Demand) -> Rc<[Aisle<'a>]> {
        let (offerings, key) = (&self.bidder.offerings, (self.taste(demand), demand.keys.clone()));
        if let Some(known) = self.aisles.get(&key) {
            return known.clone();
        }
        let (by_offering, by_pool): (Vec<_>, Vec<_>) =
            demand.keys.iter().partition(|key| names::is_offering_label(key));
        let mut aisles = Vec::new();
        for shelf in self.shelves(demand).iter() {
            for custom in pinned(&shelf.custom, by_pool.iter().copied()) {
                let (menu, mut members) = (self.menu(&custom), BTreeMap::<_, Vec<usize>>::new());
                for at in menu.accepted_by(demand, &self.open).ones() {
                    if self.bidder.headroom.allows(&offerings.type_of(at).capacity) {
                        let values: Vec<_> = by_offering.iter().map(|key| offerings.label(at, key)).collect();
                        members.entry(values).or_default().push(at);
                    }
                }
                for (values, members) in members {
                    let pairs =
                        by_offering.iter().zip(values).chain(by_pool.iter().map(|key| (key, menu.ready.get(key))));
                    let labels = pairs.filter_map(|(key, value)| Some(((*key).clone(), value?.clone()))).collect();
                    aisles.push(Aisle { labels, menu: menu.clone(), members });
                }
            }
        }
        self.aisles.entry(key).or_insert(aisles.into()).clone()
    }

    /// Judged on whole offerings: a type that holds the pod in one zone only makes a domain of that zone only.
    fn cells(&mut self, demand: &Demand) -> Vec<(Labels, Price)> {
        let aisles = self.aisles(demand);
        let priced = |aisle: &Aisle<'_>| Some((aisle.labels.clone(), aisle.least_cost(self.bidder, &demand.requests)?));
        let mut cells = Vec::from_iter(aisles.iter().filter_map(priced));
        cells.sort();
        cells.dedup_by(|dearer, first| dearer.0 == first.0);
        cells
    }

    /// Packs into nodes of at most `largest` millicores, or as small as the largest pod allows.
    pub fn attempt(&mut self, demands: &[Demand], largest: i64) -> Attempt<'a> {
        let mut attempt =
            Attempt { loads: Vec::new(), headroom: self.bidder.headroom, stock: self.bidder.stock.clone() };
        for (custom, members) in self.groups(demands) {
            let menu = self.menu(&custom);
            let (apart, together): (Vec<_>, Vec<_>) =
                members.into_iter().partition(|at| self.keeps_roamers_apart && demands[*at].roams);
            for members in [apart, together].iter().filter(|members| !members.is_empty()) {
                self.pack_group(&menu, demands, members, largest, &mut attempt);
            }
        }
        attempt
    }

    /// Sorts demands into groups that can agree on one value for each custom label, and so share nodes.
    fn groups(&mut self, demands: &[Demand]) -> Vec<(Requirements, Vec<usize>)> {
        let mut by_custom = BTreeMap::<Requirements, Vec<usize>>::new();
        for (at, demand) in demands.iter().enumerate().filter(|(_, demand)| demand.count > 0) {
            let shelves = self.shelves(demand);
            let best = match &shelves[..] {
                [only] => only.serves(demand).then_some(only),
                all => all
                    .iter()
                    .filter_map(|own| Some((own.prices(demand)?, own)))
                    .min_by_key(|own| own.0)
                    .map(|own| own.1),
            };
            let Some(Shelf { custom, .. }) = best else { continue };
            match by_custom.get_mut(custom) {
                Some(members) => members.push(at),
                None => _ = by_custom.insert(custom.clone(), vec![at]),
            }
        }
        let mut groups: Vec<(Requirements, Vec<usize>)> = Vec::new();
        for (custom, members) in by_custom {
            // Other labels can bring other daemons, so a merger must leave every pod a node that holds it.
            let mut works = |merged: &Requirements, before: &Requirements, members: &[usize]| {
                merged.witness() == before.witness() || {
                    let menu = self.menu(merged);
                    let has_node = |demand: &Demand| {
                        menu.accepted_by(demand, &self.open).ones().any(|at| menu.holds(at, &demand.requests))
                    };
                    members.iter().all(|at| has_node(&demands[*at]))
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

    fn pack_group(
        &self,
        menu: &Rc<Menu<'a>>,
        demands: &[Demand],
        members: &[usize],
        largest: i64,
        attempt: &mut Attempt<'a>,
    ) {
        let mut members = members.to_vec();
        members.sort_by_cached_key(|at| {
            std::cmp::Reverse((Resource::DEVICES.map(|device| demands[*at].requests[device]), demands[*at].requests))
        });
        // A lane is a set of offerings that some pods accept. Most batches have very few.
        let (mut lanes, mut lane_of, mut items) = (Vec::<OfferingSet>::new(), HashMap::default(), Vec::new());
        for demand in members.iter().map(|at| &demands[*at]) {
            let lane = *lane_of.entry((&demand.placement, &demand.company)).or_insert_with(|| {
                let accepted = menu.accepted_by(demand, &self.open);
                lanes.iter().position(|lane| *lane == accepted).unwrap_or_else(|| {
                    lanes.push(accepted);
                    lanes.len() - 1
                })
            });
            items.push(Item { size: demand.requests, count: demand.count, lane, marks: menu.beside_daemons(demand) });
        }
        let mut packing = Lanes { menu, members: &members, items, lanes };
        // Reservations come first, each as far as it goes. The largest take the most off the bill.
        let offerings = menu.offerings;
        let mut reserved: Vec<_> = offerings.reserved().filter(|at| self.open.contains(*at)).collect();
        reserved.sort_by_key(|at| std::cmp::Reverse(offerings.get(*at).price));
        let mut rest = self.open.clone();
        for at in reserved {
            let (mut only, others) = (offerings.none(), attempt.headroom.nodes);
            only.insert(at);
            rest.remove(at);
            attempt.headroom.nodes = others.min(attempt.stock.left(offerings.get(at)).into());
            let count = self.pack_among(&mut packing, &only, attempt);
            attempt.headroom.nodes = others - i64::from(count);
            attempt.stock.take(offerings.get(at), count);
        }
        if largest < i64::MAX {
            let size = |at: usize| offerings.type_of(at).capacity[Resource::Cpu];
            let cheapest =
                |item: &Item| packing.lanes[item.lane].intersection(&rest).find(|at| menu.holds(*at, &item.size));
            let largest = packing.items.iter().filter_map(cheapest).map(size).fold(largest, i64::max);
            self.open.ones().filter(|at| size(*at) > largest).for_each(|at| rest.remove(at));
        }
        self.pack_among(&mut packing, &rest, attempt);
    }

    /// Packs what it can of the pods that are left into these offerings, and returns the number of nodes.
    fn pack_among(
        &self,
        Lanes { menu, members, items, lanes }: &mut Lanes<'a, '_>,
        among: &OfferingSet,
        attempt: &mut Attempt<'a>,
    ) -> u32 {
        let narrowed: Vec<_> = lanes.iter().map(|lane| lane & among).collect();
        let sizes: Vec<_> = items.iter().map(|item| (item.lane, item.size)).collect();
        let (bins, before) = (self.bins(menu, &narrowed, &sizes, &attempt.headroom), attempt.loads.len());
        let mut by_lanes = HashMap::<_, Rc<OfferingSet>>::default();
        for filled in packing::pack(items, &bins, &mut attempt.headroom) {
            let (bin, used): (_, FixedBitSet) =
                (&bins[filled.bin], filled.pods.iter().map(|(item, _)| items[*item].lane).collect());
            let is_reserved = menu.offerings.get(bin.offering).capacity_type == CapacityType::Reserved;
            filled.pods.iter().for_each(|(item, count)| items[*item].count -= count);
            let accepted = by_lanes.entry((used, is_reserved)).or_insert_with_key(|(used, _)| {
                let all = if is_reserved { &self.open } else { among }.clone();
                Rc::new(used.ones().fold(all, |accepted, lane| &accepted & &lanes[lane]))
            });
            attempt.loads.push(Load {
                menu: Rc::clone(menu),
                offering: bin.offering,
                companions: bin.companions.clone(),
                charge: bin.capacity,
                accepted: accepted.clone(),
                requests: filled.used,
                pods: filled.pods.into_iter().map(|(item, count)| (members[item], count)).collect(),
            });
        }
        (attempt.loads.len() - before) as u32
    }
}

/// The pods of one group that have no node yet, and the offerings that they accept.
struct Lanes<'a, 'g> {
    menu: &'g Rc<Menu<'a>>,
    /// By item, its demand.
    members: &'g [usize],
    items: Vec<Item>,
    lanes: Vec<OfferingSet>,
}

/// The requirements with each of the keys fixed, in every way that they allow.
fn pinned<'a>(custom: &Requirements, keys: impl Iterator<Item = &'a Symbol>) -> Vec<Requirements> {
    let mut choices = vec![custom.clone()];
    for (key, open) in keys.filter_map(|key| Some((key, custom.get(key)?))) {
        let values =
            open.listed().map_or_else(|| Vec::from_iter(open.first_value()), |listed| listed.iter().cloned().collect());
        let states = values.into_iter().map(Some).chain(open.allows(None).then_some(None));
        let pins: Vec<_> =
            states.map(|state| Requirements::from_iter([(key, &Requirement::among(&[state].into()))])).collect();
        choices =
            choices.iter().flat_map(|choice| pins.iter().map(|pin| choice.and(pin))).take(MOST_CUSTOM_CELLS).collect();
    }
    choices
}
