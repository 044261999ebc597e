//! Seeded tests of the parsers that are Fleetwright's own. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give more and other cases.

use std::time::Duration;

use fleetwright_engine::api::NodeClass;
use fleetwright_engine::{duration, quantity};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::interruptions::notice::{self, Notice};
use crate::settings::{Origin, Settings};
use crate::user_data;

fn config() -> Config {
    let given = Config::default();
    let rng_seed = if given.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { given.rng_seed };
    Config { rng_seed, failure_persistence: None, ..given }
}

/// Texts made of a format's own pieces get further into its parser than random ones.
fn soup(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    let piece = prop_oneof![9 => select(pieces).prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..most).prop_map(|pieces| pieces.concat())
}

const AMOUNTS: &[&str] = &[
    "0",
    "1",
    "7",
    "9223372036854775807",
    "00000000000000000000",
    "2147483647",
    ".",
    "-",
    "+",
    "e",
    "E",
    "Ki",
    "Ei",
    "n",
    "m",
    "h",
    "s",
    "ms",
    "µs",
    "ns",
    "%",
];

const USER_DATA: &[&str] = &[
    "\n",
    "\r\n",
    " ",
    "MIME-Version: 1.0\n",
    "Content-Type: multipart/mixed; boundary=",
    "Content-Type: text/x-shellscript\n",
    "Content-Transfer-Encoding: base64\n",
    "\"",
    "B",
    "--B\n",
    "--B--\n",
    "--//",
    "#!/bin/bash\n",
    "#cloud-config\n",
    "apiVersion: node.eks.aws/v1alpha1\n",
    "[settings]\n",
    "[settings.kubernetes]\n",
    "[[settings]]\n",
    "settings = 1\n",
    "kubernetes = ",
    "node-labels = ",
    "node-taints = ",
    "[]",
    "{}",
    "1",
    "<powershell>",
    "</powershell>",
];

fn odd_value() -> impl Strategy<Value = Value> {
    let fixed = [
        json!(null),
        json!([]),
        json!({"cpu": "8Ei"}),
        json!(true),
        json!(u64::MAX),
        json!(-1),
        json!(0),
        json!(1e308),
    ];
    prop_oneof![select(fixed.to_vec()), soup(AMOUNTS, 4).prop_map(Value::from)]
}

fn odd_time() -> impl Strategy<Value = Value> {
    let times = [
        "9999-12-30T00:00:00Z",
        "-009999-01-03T00:00:00Z",
        "Sat, 05 Jun 2027 15:10:09 GMT",
        "Xxx, 99 Jun 0 25:61 +9999",
    ];
    prop_oneof![select(times.to_vec()).prop_map(Value::from), odd_value()]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_quantity_is_the_same_in_any_unit(text in soup(AMOUNTS, 6)) {
        match (quantity::parse(&text, 0), quantity::parse(&text, 3)) {
            (Ok(whole), Ok(milli)) if milli < i64::MAX => prop_assert_eq!(whole.unsigned_abs(), milli.unsigned_abs().div_ceil(1000)),
            (Ok(whole), Ok(_)) => prop_assert!(whole >= i64::MAX / 1000),
            (whole, milli) => prop_assert_eq!(whole, milli),
        }
    }

    #[test]
    fn a_duration_that_is_read_can_be_written_and_read_again(text in soup(AMOUNTS, 6), nanos in 0..i64::MAX.unsigned_abs()) {
        for span in duration::parse(&text).into_iter().chain([Duration::from_nanos(nanos)]) {
            prop_assert_eq!(duration::parse(&duration::format(span)), Ok(span));
        }
    }

    #[test]
    fn a_setting_is_refused_by_its_name_or_can_be_stated_again(key in any::<Index>(), value in odd_value()) {
        let keys = Vec::from_iter(Settings::default().entries().map(|entry| entry.key));
        let key = key.get(&keys);
        let fragment = key.rsplit('.').fold(value, |inner, name| json!({name: inner}));
        match Settings::default().overlaid(&fragment, &Origin::File) {
            Ok(settings) => prop_assert_eq!(Settings::default().with(settings.given()), settings),
            Err(error) => prop_assert!(error.to_string().contains(key.as_str()), "{}", error),
        }
    }

    #[test]
    fn any_text_is_settings_or_an_error(text in soup(&["claim", "pool", "retry", ": ", "{", "}", "[", "\n", "  ", "&a ", "*a", "<<", "---", "1s"], 12)) {
        prop_assert!(Settings::parse(&text).err().is_none_or(|error| !error.to_string().is_empty()));
    }

    #[test]
    fn user_data_is_merged_or_refused_by_its_field(text in soup(USER_DATA, 14), family in select(vec!["AL2", "AL2023", "Bottlerocket", "Windows2022"])) {
        let spec = json!({
            "amiSelectorTerms": [], "subnetSelectorTerms": [], "securityGroupSelectorTerms": [], "amiFamily": family, "userData": text,
        });
        let checked = user_data::check(&NodeClass::new(Default::default(), serde_json::from_value(spec).unwrap()));
        prop_assert!(checked.err().is_none_or(|error| error.field == "spec.userData"));
    }

    #[test]
    fn no_damaged_message_puts_an_end_further_off_than_ec2_does(
        kind in select(vec![("aws.ec2", "EC2 Spot Instance Interruption Warning"), ("aws.health", "AWS Health Event")]),
        (time, start, id) in (odd_time(), odd_time(), odd_value()),
        cut in prop::option::weighted(0.1, any::<Index>()),
    ) {
        let detail = json!({
            "instance-id": id, "affectedEntities": [{"entityValue": id}, id], "startTime": start,
            "service": "EC2", "eventTypeCategory": "scheduledChange",
        });
        let mut body = json!({"source": kind.0, "detail-type": kind.1, "time": time, "detail": detail}).to_string();
        if let Some(at) = cut {
            body.truncate(body.floor_char_boundary(at.index(body.len())));
        }
        let now = Timestamp::constant(1_800_000_000, 0);
        match notice::parse(&body, now).map(|(_, notice)| notice) {
            Some(Notice::Spot(ends)) => prop_assert!(ends <= now + Duration::from_secs(120)),
            Some(Notice::Maintenance(begins)) => prop_assert!(begins.is_none_or(|begins| begins > now)),
            other => prop_assert_eq!(other, None),
        }
    }
}
