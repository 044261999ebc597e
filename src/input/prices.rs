//! The CSV of `--prices`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use fleetwright_engine::catalog::{HIGHEST_INTERRUPTION_RATE, InterruptionRates, Market};
use fleetwright_engine::price::Price;
use serde::Deserialize;

use super::{BadInput, name_of, read_text};
use crate::output;

const COLUMNS: [&str; 4] = [ON_DEMAND, SPOT, SAVINGS, INTERRUPTED];
const ON_DEMAND: &str = "on_demand_usd";
const SPOT: &str = "spot_usd";
const SAVINGS: &str = "savings_percent";
const INTERRUPTED: &str = "interrupted_percent_a_month";
/// A band that is open at the top, such as `>20`, counts as this many times its bound.
const OPEN_BAND: f64 = 1.25;
const HIGHEST_PERCENT: f64 = 100.0 * HIGHEST_INTERRUPTION_RATE;

#[derive(Deserialize)]
struct Row<'a> {
    instance_type: &'a str,
    on_demand_usd: Option<&'a str>,
    spot_usd: Option<&'a str>,
    savings_percent: Option<&'a str>,
    interrupted_percent_a_month: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Spot {
    Price(Price),
    /// The share that comes off the on-demand price.
    Savings(f64),
    NotSold,
}

impl Spot {
    fn describe(self) -> String {
        match self {
            Self::Price(price) => price.to_string(),
            Self::Savings(share) => format!("savings of {}", as_percent(share)),
            Self::NotSold => "none".to_owned(),
        }
    }
}

fn as_percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// By instance type.
#[derive(Debug, Default, PartialEq)]
pub struct Prices {
    on_demand: BTreeMap<String, Price>,
    spot: BTreeMap<String, Spot>,
    pub interruption_rates: InterruptionRates,
}

impl Prices {
    /// A later file's figures take the place of an earlier one's.
    pub fn read(paths: &[PathBuf]) -> Result<Self, BadInput> {
        let mut all = Self::default();
        for path in paths {
            let mut own = parse(&read_text(path)?).map_err(|problem| BadInput::in_file(path, problem))?;
            let unsold = Vec::from_iter(own.spot.iter().filter(|(_, spot)| **spot == Spot::NotSold));
            if let Some((first, _)) = unsold.first() {
                let count = output::counted(unsold.len(), "type");
                let place = name_of(path);
                output::tell(format_args!(
                    "notice: {place}: an empty cell rules out spot for {count}, such as {first}"
                ));
            }
            all.on_demand.append(&mut own.on_demand);
            all.spot.append(&mut own.spot);
            all.interruption_rates.append(&mut own.interruption_rates);
        }
        Ok(all)
    }

    /// Puts its figures in the place of the market's.
    pub fn apply(self, market: &mut Market) {
        let names = self.on_demand.keys().chain(self.spot.keys()).chain(self.interruption_rates.keys());
        let unknown = BTreeSet::from_iter(names.filter(|name| market.instance_type(name).is_none()));
        if let Some(first) = unknown.first() {
            let count = output::counted(unknown.len(), "type");
            output::tell(format_args!("notice: --prices: the catalog lacks {count}, such as {first}"));
        }
        market.on_demand_prices.extend(self.on_demand);
        market.interruption_rates.extend(self.interruption_rates);
        for (name, spot) in self.spot {
            let Some(on_demand) = market.instance_type(&name).map(|kind| market.on_demand_price(kind)) else {
                continue;
            };
            let price = match spot {
                Spot::Price(price) => Some(price),
                Spot::Savings(share) => Some(Price::near(on_demand.dollars() * (1.0 - share))),
                Spot::NotSold => None,
            };
            market.regional_spot_prices.insert(name, price);
        }
    }
}

fn parse(text: &str) -> Result<Prices, String> {
    // A spreadsheet separates by semicolons where the comma is the decimal sign.
    let first_row = text.trim_start().lines().next().unwrap_or_default();
    let has_semicolons = first_row.split(';').any(|cell| cell.trim_matches(['"', ' ']) == "instance_type");
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(if has_semicolons { b';' } else { b',' })
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let header = reader.headers().map_err(|error| error.to_string())?.clone();
    let has = |column: &str| header.iter().any(|cell| cell == column);
    // Read as a row, the header shows whether each column is there, and only once.
    if header.deserialize::<Row<'_>>(Some(&header)).is_err() || !COLUMNS.into_iter().any(has) {
        let rule =
            format!("the first row must name the column instance_type and one or more of {}", COLUMNS.join(", "));
        let found = String::from_iter(first_row.chars().take(100));
        return Err(format!("{rule}, with , or ; between columns, and is {found:?}"));
    }
    if let Some((cell, column)) = header.iter().find_map(|cell| Some((cell, misspelt(cell)?))) {
        return Err(format!("the first row has {cell:?}; the column is called {column}"));
    }
    let (mut prices, cells) = (Prices::default(), Cells { has_decimal_comma: has_semicolons });
    for record in reader.records() {
        let record = record.map_err(|error| error.to_string())?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        let fail = |problem: String| format!("line {}: {problem}", line_of(&record, text));
        if record.len() != header.len() {
            let cells = output::counted(record.len(), "cell");
            return Err(fail(format!("has {cells}, and the first row has {}", header.len())));
        }
        let row: Row<'_> = record.deserialize(Some(&header)).map_err(|error| fail(error.to_string()))?;
        let name = row.instance_type;
        if name.is_empty() {
            return Err(fail("instance_type: is empty".to_owned()));
        }
        let (spot_column, spot) = match (row.spot_usd, row.savings_percent) {
            (Some(cell), _) => (SPOT, Some(cells.price(cell).map(Spot::Price))),
            (None, Some(cell)) => (SAVINGS, Some(cells.savings(cell).map(Spot::Savings))),
            (None, None) => (SPOT, (has(SPOT) || has(SAVINGS)).then_some(Ok(Spot::NotSold))),
        };
        let on_demand = row.on_demand_usd.map(|cell| cells.price(cell));
        let rate = row.interrupted_percent_a_month.map(|cell| cells.rate(cell));
        if on_demand.is_none() && spot.is_none() && rate.is_none() {
            let column = if has(ON_DEMAND) { ON_DEMAND } else { INTERRUPTED };
            return Err(fail(format!("{name}: {column}: is empty")));
        }
        let in_column = |column: &'static str| move |problem: String| fail(format!("{name}: {column}: {problem}"));
        enter(&mut prices.on_demand, name, on_demand, |price| price.to_string()).map_err(in_column(ON_DEMAND))?;
        enter(&mut prices.spot, name, spot, Spot::describe).map_err(in_column(spot_column))?;
        enter(&mut prices.interruption_rates, name, rate, as_percent).map_err(in_column(INTERRUPTED))?;
    }
    Ok(prices)
}

/// The column that a heading differs from only in case and in what parts its words. Other columns are the user's own.
fn misspelt(cell: &str) -> Option<&'static str> {
    let letters = |text: &str| String::from_iter(text.to_lowercase().chars().filter(|own| own.is_alphanumeric()));
    COLUMNS.into_iter().find(|column| *column != cell && letters(column) == letters(cell))
}

/// `show` words a figure for the error that an earlier line has another.
fn enter<T: Copy + PartialEq>(
    all: &mut BTreeMap<String, T>,
    name: &str,
    value: Option<Result<T, String>>,
    show: fn(T) -> String,
) -> Result<(), String> {
    let Some(value) = value.transpose()? else { return Ok(()) };
    let first = *all.entry(name.to_owned()).or_insert(value);
    if first == value { Ok(()) } else { Err(format!("an earlier line gives {}", show(first))) }
}

struct Cells {
    has_decimal_comma: bool,
}

impl Cells {
    fn number(&self, cell: &str) -> Option<f64> {
        if self.has_decimal_comma { cell.replacen(',', ".", 1).parse().ok() } else { cell.parse().ok() }
    }

    fn percent(&self, cell: &str, most: f64) -> Option<f64> {
        self.number(cell.trim_end_matches('%').trim()).filter(|percent| (0.0..=most).contains(percent))
    }

    fn price(&self, cell: &str) -> Result<Price, String> {
        let dollars = self.number(cell).ok_or_else(|| format!("{cell:?} is not a number such as 0.096"))?;
        Price::try_from(dollars).map_err(|error| error.to_string())
    }

    fn savings(&self, cell: &str) -> Result<f64, String> {
        let percent = self.percent(cell, 100.0).filter(|percent| *percent < 100.0);
        Ok(percent.ok_or_else(|| format!("{cell:?} is not a percentage under 100"))? / 100.0)
    }

    /// A band counts as its middle.
    fn rate(&self, cell: &str) -> Result<f64, String> {
        let percent = |text| self.percent(text, HIGHEST_PERCENT);
        let value = if let Some(top) = cell.strip_prefix('<') {
            percent(top).map(|top| top / 2.0)
        } else if let Some(bottom) = cell.strip_prefix('>') {
            percent(bottom).map(|bottom| bottom * OPEN_BAND)
        } else if let Some((bottom, top)) = cell.split_once(['-', '–']) {
            percent(bottom.trim())
                .zip(percent(top))
                .filter(|(bottom, top)| bottom < top)
                .map(|(bottom, top)| bottom.midpoint(top))
        } else {
            percent(cell)
        };
        let problem = || {
            let forms = format!("is neither a percentage up to {HIGHEST_PERCENT} nor a band such as <5, 5-10 or >20");
            format!("{cell:?} {forms}; if a spreadsheet has made a date of a band, import that column as text")
        };
        Ok(value.ok_or_else(problem)? / 100.0)
    }
}

/// The reader's own count is short after an empty line or a CRLF, as it takes those for the start of the next record.
fn line_of(record: &csv::StringRecord, text: &str) -> usize {
    let start = record.position().map_or(0, csv::Position::byte) as usize;
    let rest = text.get(start..).unwrap_or_default().trim_start_matches(['\r', '\n']);
    text[..text.len() - rest.len()].matches('\n').count() + 1
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::catalog::{CapacityType, Catalog};

    use super::*;

    #[test]
    fn spreadsheet_forms_give_the_same_price() {
        for text in [
            "instance_type,on_demand_usd\nm5.large,0.096",
            "\"instance_type\";\"on_demand_usd\"\nm5.large;0,096\n\n \n",
            "\r\nnote;on_demand_usd;instance_type\r\n;;\r\n\"a;b\"; 0.096 ;m5.large\r\n\r\n",
            "\"a;b\",instance_type,on_demand_usd\n,m5.large,0.096\n,,\n",
        ] {
            assert_eq!(parse(text).unwrap().on_demand, [("m5.large".to_owned(), Price::near(0.096))].into());
        }
        let clean = parse("instance_type,spot_usd,interrupted_percent_a_month\nm5.large,0.04,7.5").unwrap();
        assert_eq!(clean.interruption_rates["m5.large"], 0.075);
        for rate in ["7,5", "7,50 %", "\"5-10\"", "5 - 10%", "5%–10%"] {
            let text =
                format!("instance_type;spot_usd;interrupted_percent_a_month;;\r\nm5.large;4,00E-02;{rate};;\r\n");
            assert_eq!(parse(&text).unwrap(), clean, "{rate}");
        }
    }

    #[test]
    fn spot_figures_stand_for_the_types_that_have_a_row() {
        let mut market = Catalog::built_in().market("us-east-1").unwrap();
        let text = "instance_type,on_demand_usd,spot_usd,savings_percent,interrupted_percent_a_month
            m5.large,,0.03,,<5\nc5.large,0.1,,70,>20\nr5.large,0.2,,,";
        parse(text).unwrap().apply(&mut market);
        let spot = |name| {
            let price = market.price(market.instance_type(name).unwrap(), "us-east-1a", CapacityType::Spot);
            (
                price.map(Price::dollars),
                market.is_estimate(name, CapacityType::Spot),
                market.interruption_rates.get(name).copied(),
            )
        };
        assert_eq!(spot("m5.large"), (Some(0.03), false, Some(0.025)));
        assert_eq!(spot("c5.large"), (Some(0.03), false, Some(0.25)));
        assert_eq!(spot("r5.large"), (None, false, None));
        assert_eq!(spot("m6i.large"), (Some(0.0384), true, None));
    }

    #[test]
    fn a_first_row_without_the_columns_is_quoted() {
        for first_row in
            ["", "Our prices", "Instance Type;On-Demand USD", "instance_type\ton_demand_usd", "instance_type,price"]
        {
            let error = parse(first_row).unwrap_err();
            assert!(
                error.starts_with("the first row must name") && error.ends_with(&format!("{first_row:?}")),
                "{error}"
            );
        }
        assert!(parse("instance_type,on_demand_usd,Spot USD").unwrap_err().ends_with("the column is called spot_usd"));
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for (row, problem) in [
            ("m5.large,0,096", "line 2: has 3 cells, and the first row has 2"),
            ("m5.large", "line 2: has 1 cell,"),
            (",1", "line 2: instance_type: is empty"),
            ("m5.large,", "line 2: m5.large: on_demand_usd: is empty"),
            ("m5.large,$1", "line 2: m5.large: on_demand_usd: \"$1\" is not a number"),
            ("instance_type,on_demand_usd", "line 2: instance_type: on_demand_usd: \"on_demand_usd\" is not a number"),
            ("m5.large,-1", "line 2: m5.large: on_demand_usd: -1 is not a price"),
            ("m5.large,1\r\n\r\nm5.large,2", "line 4: m5.large: on_demand_usd: an earlier line gives $1.0000"),
        ] {
            let error = parse(&format!("instance_type,on_demand_usd\r\n{row}")).unwrap_err();
            assert!(error.starts_with(problem), "{error}");
        }
        for rate in ["-5", "10-5", "5-Oct", "10/05/2026", "46300", "NaN"] {
            let error = parse(&format!("instance_type,{INTERRUPTED}\nm5.large,{rate}")).unwrap_err();
            assert!(error.starts_with(&format!("line 2: m5.large: {INTERRUPTED}: {rate:?} is neither")), "{error}");
        }
    }
}
