//! A connector that reads, for a link or for a sparse lookup.

use std::sync::LazyLock;

use longshore_model::DataType;
use regex::{Captures, Regex};

use super::{Usage, is_oracle, select_list};
use crate::draft::{Attempt, Gap, quoted_name};
use crate::model::Link;
use crate::stages::mapping::{assumed_offers, propagates, unmapped};
use crate::stages::site::{Flow, Site};
use crate::yaml::Map;

pub fn read(site: &mut Site, db: &str) -> Attempt {
    let given = &site.main_output()?.from.properties;
    let link = unmapped(site.main_output()?);
    let usage = Usage([given, site.options()]);
    Gap::unless(!usage.is_on("ReadMode"), || Gap::new("a read by a PL/SQL block", usage.text("SQL/PlSqlStatement")))?;
    let (table, query) = if usage.is_on("GenerateSQL") {
        usage.ignore("SQL");
        (usage.table(site)?, None)
    } else {
        usage.ignore("TableName EnableQuotedIDs");
        (None, usage.statement(site, "SQL/SelectStatement")?)
    };
    Gap::unless(table.is_some() || query.is_some(), || Gap::new("a connector without a table or SQL", ""))?;
    let is_sparse = given.text("lookup\\type").eq_ignore_ascii_case("sparse") || usage.is_on("LookupType");
    let mut options = if is_sparse { Map::block() } else { Map::of_type("read_db") }.with("db", db);
    options.set_some("table", table);
    if is_sparse {
        let mut flow = Flow::declared("", &link);
        let (query, keys) = query.map(|own| without_keys(&own, &link)).transpose()?.unzip();
        options.set_some("query", query);
        (flow.table, flow.keys) = (Some(options), keys.unwrap_or_default());
        site.serve(&link, flow);
        return Ok(());
    }
    if let Some(query) = query {
        add_query(site, query, &link, &mut options);
    }
    usage.add_before_and_after(site, None, &mut options)?;
    site.add(options);
    let source = site.first_rows(usage.filled("LimitRows/Limit").filter(|_| usage.is_on("LimitRows")), "first")?;
    let mut offers = assumed_offers(&link);
    // Oracle's DATE has a time of day.
    for own in offers.iter_mut().filter(|offer| offer.column.data_type == DataType::Date && is_oracle(site)) {
        own.value = Some(format!("TimestampToDate({})", quoted_name(&own.name)));
    }
    site.deliver(&link, &source, &offers, true)
}

fn add_query(site: &mut Site, query: String, link: &Link, options: &mut Map) {
    let columns: Vec<_> = link.columns.iter().map(|column| column.name.as_str()).collect();
    let goes_by_order = is_oracle(site) && !propagates(link);
    let Some((query, renamed)) = select_list::named(&query, &columns).filter(|_| goes_by_order) else {
        return options.set("query", query);
    };
    site.draft.note("The query does not name every column of the link, so those go by their order.");
    options.set("query", query);
    options.set("rename", renamed.into_iter().fold(Map::default(), |all, (old, new)| all.with(&old, new)));
}

static KEY_TERM: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)\b(where|and)\s+(?:\w+\.)?(\w+)\s*=\s*:(\w+)(\s*;?\s*$|\s+)").ok());

/// With these, a row of the result depends on more than its own key, or that key is only a part of an expression.
static OBSTACLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "or|not|as|group|having|rownum|fetch|limit|top|over|union|minus|except|\
        intersect|connect|case|min|max|sum|count|avg";
    Regex::new(&format!(r"(?is)\b({words})\b|select.*select|[^:\w]:[a-z_]|\b1 = 1\s+[-+*/%|]\s*[^-*]")).ok()
});

/// A sparse lookup asks for many keys at once, so its query must have no condition on them. Gives each column of the
/// query that was held against one of the input.
fn without_keys(query: &str, link: &Link) -> Attempt<(String, Vec<(String, String)>)> {
    let unfit = || Gap::new("the SQL of a sparse lookup", query);
    let (term, obstacle) = KEY_TERM.as_ref().zip(OBSTACLE.as_ref()).ok_or_else(unfit)?;
    let mut keys = Vec::new();
    // A condition of a join may keep the rows that fail it.
    let (joins, conditions) = query.split_at(query.to_ascii_lowercase().find("where").ok_or_else(unfit)?);
    let rest = term.replace_all(conditions, |found: &Captures| {
        keys.push((found[2].to_owned(), found[3].to_owned()));
        format!("{} 1 = 1{}", &found[1], &found[4])
    });
    let rest = [joins, &rest].concat();
    let is_selected =
        |(name, _): &(String, String)| link.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    Gap::unless(!keys.is_empty() && keys.iter().all(is_selected) && !obstacle.is_match(&rest), unfit)?;
    Ok((rest, keys))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Field;

    #[test]
    fn only_a_whole_condition_on_a_key_is_taken_out() {
        let link = Link { columns: vec![Field { name: "id".to_owned(), ..Field::default() }], ..Link::default() };
        let rest = |end: &str| without_keys(&format!("select id from t {end}"), &link).ok().map(|(rest, _)| rest);
        assert_eq!(rest("where id = :n -- why\nand a > 0").unwrap(), "select id from t where 1 = 1 -- why\nand a > 0");
        for end in ["where id = :n + 1", "where id = :n || 'x'", "left join u on a = b and id = :n where a > 0"] {
            assert_eq!(rest(end), None, "{end}");
        }
    }
}
