//! How many branch interfaces a type has, which EC2's API does not tell.
//!
//! Each line of `branches.txt` has a family, and then `SIZE=COUNT` for each of its sizes that has any.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::InstanceType;

static BY_FAMILY: LazyLock<BTreeMap<&str, &str>> =
    LazyLock::new(|| include_str!("branches.txt").lines().filter_map(|line| line.split_once(' ')).collect());

impl InstanceType {
    pub fn branch_interfaces(&self) -> u32 {
        let mut sizes = BY_FAMILY.get(self.family()).into_iter().flat_map(|sizes| sizes.split(' '));
        sizes.find_map(|entry| entry.strip_prefix(self.size())?.strip_prefix('=')?.parse().ok()).unwrap_or(0)
    }
}
