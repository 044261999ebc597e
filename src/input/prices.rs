//! The CSV of `--prices`.

use std::collections::BTreeMap;
use std::path::Path;

use fleetwright_engine::catalog::Market;
use fleetwright_engine::price::Price;
use serde::Deserialize;

use super::{BadInput, name_of, read_text};
use crate::output;

#[derive(Deserialize)]
struct Row<'a> {
    instance_type: &'a str,
    on_demand_usd: &'a str,
}

/// Puts the file's on-demand prices in place of the market's.
pub fn apply_prices(path: Option<&Path>, market: &mut Market) -> Result<(), BadInput> {
    let Some(path) = path else { return Ok(()) };
    let prices = parse(&read_text(path)?).map_err(|problem| BadInput::in_file(path, problem))?;
    let unknown: Vec<_> = prices.keys().filter(|name| market.instance_type(name).is_none()).collect();
    if let Some(first) = unknown.first() {
        let count = output::counted(unknown.len(), "type");
        output::tell(format_args!("notice: {}: the catalog lacks {count}, such as {first}", name_of(path)));
    }
    market.on_demand_prices.extend(prices);
    Ok(())
}

fn parse(text: &str) -> Result<BTreeMap<String, Price>, String> {
    // A spreadsheet separates by semicolons where the comma is the decimal sign.
    let first_row = text.trim_start().lines().next().unwrap_or_default();
    let has_semicolons = first_row.split(';').any(|cell| cell.trim_matches(['"', ' ']) == "instance_type");
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(if has_semicolons { b';' } else { b',' })
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let header = reader.headers().map_err(|error| error.to_string())?.clone();
    // Read as a row, the header shows whether each column is there, and only once.
    if header.deserialize::<Row<'_>>(Some(&header)).is_err() {
        let rule = "the first row must name the columns instance_type and on_demand_usd, with , or ; between columns";
        return Err(format!("{rule}, and is {:?}", String::from_iter(first_row.chars().take(100))));
    }
    let mut prices = BTreeMap::new();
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
        let Row { instance_type, on_demand_usd: cell } =
            record.deserialize(Some(&header)).map_err(|error| fail(error.to_string()))?;
        if instance_type.is_empty() {
            return Err(fail("instance_type: is empty".to_owned()));
        }
        let fail = |problem: String| fail(format!("{instance_type}: on_demand_usd: {problem}"));
        let number = if has_semicolons { cell.replacen(',', ".", 1) } else { cell.to_owned() };
        let dollars: f64 = number.parse().map_err(|_| fail(format!("{cell:?} is not a number such as 0.096")))?;
        let price = Price::try_from(dollars).map_err(|error| fail(error.to_string()))?;
        if let Some(earlier) = prices.insert(instance_type.to_owned(), price).filter(|earlier| *earlier != price) {
            return Err(fail(format!("an earlier line gives {earlier}")));
        }
    }
    Ok(prices)
}

/// The reader's own count is short after an empty line or a CRLF, as it takes those for the start of the next record.
fn line_of(record: &csv::StringRecord, text: &str) -> usize {
    let start = record.position().map_or(0, csv::Position::byte) as usize;
    let rest = text.get(start..).unwrap_or_default().trim_start_matches(['\r', '\n']);
    text[..text.len() - rest.len()].matches('\n').count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spreadsheet_forms_give_the_same_price() {
        for text in [
            "instance_type,on_demand_usd\nm5.large,0.096",
            "\"instance_type\";\"on_demand_usd\"\nm5.large;0,096\n\n \n",
            "\r\nnote;on_demand_usd;instance_type\r\n;;\r\n\"a;b\"; 0.096 ;m5.large\r\n\r\n",
            "\"a;b\",instance_type,on_demand_usd\n,m5.large,0.096\n,,\n",
        ] {
            assert_eq!(parse(text).unwrap(), [("m5.large".to_owned(), Price::near(0.096))].into());
        }
    }

    #[test]
    fn a_first_row_without_the_columns_is_quoted() {
        for first_row in ["", "Our prices", "Instance Type;On-Demand USD", "instance_type\ton_demand_usd"] {
            let error = parse(first_row).unwrap_err();
            assert!(
                error.starts_with("the first row must name") && error.ends_with(&format!("{first_row:?}")),
                "{error}"
            );
        }
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for (row, problem) in [
            ("m5.large,0,096", "line 2: has 3 cells, and the first row has 2"),
            ("m5.large", "line 2: has 1 cell,"),
            (",1", "line 2: instance_type: is empty"),
            ("m5.large,$1", "line 2: m5.large: on_demand_usd: \"$1\" is not a number"),
            ("instance_type,on_demand_usd", "line 2: instance_type: on_demand_usd: \"on_demand_usd\" is not a number"),
            ("m5.large,-1", "line 2: m5.large: on_demand_usd: -1 is not a price"),
            ("m5.large,1\r\n\r\nm5.large,2", "line 4: m5.large: on_demand_usd: an earlier line gives $1.0000"),
        ] {
            let error = parse(&format!("instance_type,on_demand_usd\r\n{row}")).unwrap_err();
            assert!(error.starts_with(problem), "{error}");
        }
    }
}
