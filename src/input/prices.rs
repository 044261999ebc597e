//! The CSV of `--prices`.

use std::collections::BTreeMap;
use std::path::Path;

use fleetwright_engine::catalog::Market;
use fleetwright_engine::price::Price;

use super::{BadInput, name_of, read_text};
use crate::output;

const COLUMNS: [&str; 2] = ["instance_type", "on_demand_usd"];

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
    // The header is the first row that names both columns, and shows what separates them.
    let header = [b',', b';', b'\t'].into_iter().find_map(|delimiter| {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut rows = reader.from_reader(text.as_bytes()).into_records();
        let (width, kind, price) = rows.by_ref().map_while(Result::ok).find_map(|row| {
            let [kind, price] = COLUMNS
                .map(|name| row.iter().position(|cell| cell.replace([' ', '-'], "_").eq_ignore_ascii_case(name)));
            Some((row.len(), kind?, price?))
        })?;
        Some((rows, width, kind, price, delimiter))
    });
    let (rows, width, kind_at, price_at, delimiter) =
        header.ok_or(format!("no row names the columns {}", COLUMNS.join(" and ")))?;
    let mut prices = BTreeMap::new();
    for row in rows {
        let row = row.map_err(|error| error.to_string())?;
        let line = row.position().map_or(0, csv::Position::line);
        let (kind, cell) = (row.get(kind_at).unwrap_or_default().to_lowercase(), row.get(price_at).unwrap_or_default());
        if row.iter().skip(width).any(|cell| !cell.is_empty()) {
            return Err(format!("line {line}: has more cells than the header; write prices with a decimal point"));
        }
        if row.iter().all(str::is_empty) || kind == COLUMNS[0] {
            continue;
        }
        if kind.is_empty() {
            return Err(format!("line {line}: {}: is empty", COLUMNS[0]));
        }
        let fail = |problem: String| format!("line {line}: {kind}: {}: {problem}", COLUMNS[1]);
        // A spreadsheet separates by semicolons where the comma is the decimal sign.
        let number = if delimiter == b';' { cell.replacen(',', ".", 1) } else { cell.to_owned() };
        let dollars = number.trim_matches(['$', ' ']).parse::<f64>();
        let dollars = dollars.map_err(|_| fail(format!("{cell:?} is not a number such as 0.096")))?;
        let price = Price::try_from(dollars).map_err(|error| fail(error.to_string()))?;
        if let Some(earlier) = prices.insert(kind.clone(), price).filter(|earlier| *earlier != price) {
            return Err(fail(format!("an earlier line gives {earlier}")));
        }
    }
    Ok(prices)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spreadsheet_forms_give_the_same_price() {
        for text in [
            "instance_type,on_demand_usd\nm5.large,0.096",
            "Instance Type;On-Demand USD\nm5.large;0,096 $",
            "Our prices\r\n\r\nnote;On_Demand_USD;instance_type\r\n;;\r\n\"a;b\"; $0.096 ;M5.large\r\n",
        ] {
            assert_eq!(parse(text).unwrap(), [("m5.large".to_owned(), Price::near(0.096))].into());
        }
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for (row, problem) in [
            ("m5.large,0,096", "line 2: has more cells"),
            ("m5.large,free", "line 2: m5.large: on_demand_usd: \"free\" is not a number"),
            ("m5.large,-1", "line 2: m5.large: on_demand_usd: -1 is not a price"),
            ("m5.large,1\nm5.large,2", "line 3: m5.large: on_demand_usd: an earlier line gives $1.0000"),
        ] {
            let error = parse(&format!("instance_type,on_demand_usd\n{row}")).unwrap_err();
            assert!(error.starts_with(problem), "{error}");
        }
    }
}
