use crate::read::testing::{csv, refused, try_read};

const SALES: &str = "id,name,amount\n1,bolt,10.50\n2,nut,4.25\n3,pin,1.00\n";

#[test]
fn a_totals_row_is_refused_with_the_lines_to_skip() {
    for (footer, lines) in [
        (",Total,15.75\n", 1),
        ("TOTAL:,,99.00", 1),
        (",,15.75\n,,\n\n", 1),
        ("\n,Összesen,15.76\r\n", 1),
        ("3 items,Total sales,15.75\n", 1),
        (",Grand Total,15.75\n,Average,5.25\n\nPrinted today,,\n", 3),
    ] {
        let text = format!("{SALES}{footer}");
        refused(&text, "", "", &["looks like a total", &format!("`skip_footer` to {lines}")]);
        let read = csv(&text, &format!(r#""skip_footer": {lines}"#), "");
        assert_eq!(read.columns, "id bigint; name text; amount decimal(18,2)");
        assert_eq!(read.rows, ["1|bolt|10.50", "2|nut|4.25", "3|pin|1.00"]);
        assert!(csv(&text, r#""skip_footer": 0"#, "").rows.len() > 3);
    }
}

#[test]
fn a_total_is_found_by_its_sum() {
    refused("name;amount\na;1.000,5\nb;2\nSumme;1.002,5\n", "", "", &["in.csv:4", "`skip_footer`"]);
    refused("name,n\na,5\nb,7\nSubtotal,12\nc,1\nTotal,13\n", "", "", &["in.csv:6"]);
    refused(format!("name,n\n{}Total,60000\n", "bolt,2\n".repeat(30_000)), "", "", &["in.csv:30002"]);
    refused("name\nbolt\nnut\n(2 rows)\n", "", "", &["in.csv:4", "`skip_footer`"]);
}

#[test]
fn a_row_that_only_resembles_a_total_is_a_row() {
    for text in [
        "company,revenue\nBP,210\nShell,316\nTotal,218\n",
        "id,company\n1,BP\n2,Shell\n3,Total\n",
        "film,rank\nAlien,1\nBrazil,2\nTotal Recall,3\n",
        "group,name,n\na,x,1\nb,y,4\n,z,9\n",
        "group,name,n\n,x,1\nb,y,4\n,z,5\n",
    ] {
        assert_eq!(csv(text, "", "").rows.len(), 3, "{text:?}");
    }
}

#[test]
fn a_total_that_does_not_fit_its_columns_is_a_reject() {
    let read = csv(&format!("{SALES}Total,,15.75\n"), "", "id integer; name text; amount decimal(8,2)");
    assert_eq!((read.rows.len(), read.rejects.len()), (3, 1));
}

#[test]
fn each_file_loses_its_footer_whatever_that_holds() {
    let long = format!("a\n{}\"open\n\nend\n\n", "1\n".repeat(100_000));
    let files = [("a.csv", long.as_bytes()), ("b.csv", b"a\r\n2\r\nx\r\ny\r\n\x1a")];
    let rows = try_read(&files, r#""skip_footer": 2"#, "").unwrap().rows;
    assert_eq!((rows.len(), rows.last().unwrap().as_str()), (100_001, "2"));
}

#[test]
fn a_key_a_date_or_a_text_of_its_own_shows_a_row() {
    for text in [
        "id,vendor,year,amount\n1,Shell,2026,10\n2,Total,2026,77\n",
        "vendor,year,amount\nShell,2026,10\nTotal,2026,77\n",
        "id,brand,pumps\n1,Aral,4\n2,Shell,4\n3,Total,8\n",
        "ref,date,amount\nA1,2026-01-01,50\nB2,2026-01-02,50\n,2026-01-03,100\n",
        "ref,date,amount\nA,2026-01-01,10.50\nB,2026-01-02,4.25\nC,2026-01-02,1.00\n,2026-01-03,15.75\n",
        "coupon,customer,qty\nA1,ann,1\nB2,cy,1\n,bob,2\n",
        "vendor,fee\nTotal,9\nBP,2\nShell,3\nTotal,5\n",
    ] {
        assert_eq!(csv(text, "", "").rows.len(), text.lines().count() - 1, "{text:?}");
    }
}

#[test]
fn a_total_may_have_other_values_or_be_rounded() {
    for text in [
        "year,region,amount\n2026,N,10\n2026,S,20\n2026,Total,30\n",
        "region,currency,amount\nN,EUR,10\nS,EUR,20\nTotal,EUR,30\n",
        "region,share,note,amount\nN,40%,a,10\nS,60%,b,15\nTotal,100%,-,25\n",
        "id,name,amount\n1,bolt,10.50\n2,nut,4.25\n3,pin,1.00\n4,Total,15.75\n",
        "region,n,amount\nN,2,10\nTotal,2,10\n",
        "region,amount\nN,10.10\nS,20.20\nGrand Total,30.31\n",
        "region,amount\nN,1.10\nS,2.20\nTotal,3.29\n",
        "region,amount\nN,1033\nE,1033\nS,1033\nTotal,3100\n",
    ] {
        refused(text, "", "", &["looks like a total"]);
    }
    assert_eq!(csv("vendor,price\nBP,10.10\nShell,20.20\nTotal,30.33\n", "", "").rows.len(), 3);
}
