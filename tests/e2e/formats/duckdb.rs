//! CSV and Parquet, in both directions, against DuckDB.

use serde_json::{Value, json};

use super::{assert_same_rows, copy, duckdb};
use crate::harness::*;

/// Text with all that CSV must quote, and a null or a nested value in every position.
const TABLE: &str = r#"
    SELECT n AS id,
        ['plain', 'a,b', 'say "hi"', E'two\nlines', E'\r\n', '数据', ' x ', '=1+1', '', NULL][n % 10 + 1] AS note,
        CASE WHEN n % 7 > 0 THEN n / 3 - 100 END AS ratio,
        n % 2 = 0 AS even,
        DATE '1969-12-25' + n::INT AS day,
        TIMESTAMPTZ '1969-12-31 23:59:58+00' + to_microseconds(n * 1001) AS moment,
        [[n, NULL], [], NULL, [1]][n % 4 + 1] AS list,
        CASE WHEN n % 3 > 0 THEN {'tags': [['a'], [], NULL, ['b', 'c']][: n % 5], 'size': nullif(n % 4, 0)} END AS nested,
        CASE WHEN n % 5 > 0 THEN MAP {'k': [{'x': n}], 'l': []} END AS map
    FROM range(7000) numbers(n)"#;

const TYPES: &str =
    "{id: 'BIGINT', note: 'TEXT', ratio: 'DOUBLE', even: 'BOOL', day: 'DATE', moment: 'TIMESTAMPTZ',
    list: 'BIGINT[]', nested: 'STRUCT(tags TEXT[][], size BIGINT)', map: 'MAP(TEXT, STRUCT(x BIGINT)[])'}";

#[test]
fn parquet_from_duckdb_is_read_by_row_group() {
    let sandbox = Sandbox::on(Backend::Minio);
    for (codec, version) in [("snappy", "V1"), ("zstd", "V2"), ("gzip", "V1"), ("lz4", "V2")] {
        let options = format!("COMPRESSION {codec}, PARQUET_VERSION {version}, ROW_GROUP_SIZE 2048");
        duckdb(&sandbox, &format!("COPY ({TABLE}) TO 'table.parquet' ({options})"));
        let input = if codec == "zstd" { sandbox.url("table.parquet") } else { "table.parquet".to_owned() };
        sandbox.write(&input, sandbox.read("table.parquet"));
        let run =
            copy(&sandbox, format!("--input {input} --input-format parquet --split-size 1 --output out"));
        assert_eq!(run.succeeds().json()["maps"]["total"], 4);
        assert_same_rows(&sandbox, &format!("FROM read_json('out/part-*', columns = {TYPES})"), TABLE);
    }
    copy(&sandbox, "--input table.parquet --input-format parquet --parquet-columns even,id --output out")
        .succeeds();
    assert!(sandbox.output("out").text().starts_with("{\"even\":true,\"id\":0}\n"));
}

#[test]
fn every_type_of_duckdb_has_its_json() {
    let cases = [
        ("(-128)::TINYINT", "-128"),
        ("4294967295::UINTEGER", "4294967295"),
        ("18446744073709551615::UBIGINT", "18446744073709551615"),
        ("0.1::FLOAT", "0.1"),
        ("'nan'::DOUBLE", r#""NaN""#),
        ("(-0.05)::DECIMAL(4, 2)", "-0.05"),
        ("'-12345678901234567890.123456789'::DECIMAL(38, 9)", "-12345678901234567890.123456789"),
        ("TIME '23:59:01.5'", r#""23:59:01.500""#),
        ("TIMESTAMP '1969-12-31 23:59:59.25'", r#""1969-12-31T23:59:59.250""#),
        ("TIMESTAMP_NS '2026-01-01 00:00:00.000000001'", r#""2026-01-01T00:00:00.000000001""#),
        ("TIMESTAMPTZ '2026-01-01 02:00:00+02'", r#""2026-01-01T00:00:00Z""#),
        ("INTERVAL '1 month 2 days 3 seconds'", r#"{"months":1,"days":2,"milliseconds":3000}"#),
        ("UUID '00112233-4455-6677-8899-aabbccddeeff'", r#""00112233-4455-6677-8899-aabbccddeeff""#),
        (r"'\xFF\x00'::BLOB", r#""/wA=""#),
        ("'b'::ENUM('a', 'b')", r#""b""#),
        (r#"E'{"a":\n1}'::JSON"#, r#"{"a":1}"#),
        ("MAP {1: 2}", r#"{"1":2}"#),
    ];
    let sandbox = Sandbox::new();
    let columns: Vec<_> = cases.iter().zip(0..).map(|((sql, _), n)| format!("{sql} AS c{n}")).collect();
    duckdb(&sandbox, &format!("COPY (SELECT {}) TO 'types.parquet'", columns.join(", ")));
    copy(&sandbox, "--input types.parquet --input-format parquet --output out").succeeds();
    let members: Vec<_> = cases.iter().zip(0..).map(|((_, json), n)| format!("\"c{n}\":{json}")).collect();
    assert_eq!(sandbox.output("out").text(), format!("{{{}}}\n", members.join(",")));
}

#[test]
fn duckdb_reads_parquet_with_its_types() {
    let sandbox = Sandbox::new();
    duckdb(&sandbox, &format!("COPY ({TABLE}) TO 'table.jsonl'"));
    // With this little memory, a part has several row groups.
    let flags = "--output-format parquet --output-columns day:date,moment:timestamp --task-memory 40MiB";
    copy(&sandbox, format!("--input table.jsonl --input table.jsonl --output out {flags} --reducers 1"))
        .succeeds();
    let types = duckdb(&sandbox, "SELECT list(column_type) FROM (DESCRIBE FROM 'out/*.parquet')");
    let expected = [
        "DATE",
        "TIMESTAMP WITH TIME ZONE",
        "BIGINT",
        "VARCHAR",
        "DOUBLE",
        "BOOLEAN",
        "JSON",
        "JSON",
        "JSON",
    ];
    assert_eq!(types, json!([[expected]]));
    assert_eq!(
        duckdb(&sandbox, "SELECT max(row_group_id) > 0 FROM parquet_metadata('out/*.parquet')"),
        json!([[true]])
    );
    let found = "SELECT id, note, ratio, even, day, moment, list::BIGINT[],
                 nested::STRUCT(tags TEXT[][], size BIGINT), map::MAP(TEXT, STRUCT(x BIGINT)[]) FROM 'out/*.parquet'";
    assert_same_rows(&sandbox, found, &format!("({TABLE}) UNION ALL ({TABLE})"));
}

#[test]
fn a_rust_job_writes_parquet_that_duckdb_reads() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b a b\n");
    for codec in ["gzip", "zstd"] {
        let flags = format!("--output-format parquet --compress {codec} --reducers 9 --output {codec}");
        sandbox.jetmill(format!("run wordcount --input in {flags}")).succeeds();
        let rows = duckdb(&sandbox, &format!("SELECT key, value FROM '{codec}/*.parquet' ORDER BY key"));
        assert_eq!(rows, json!([["a", 1], ["b", 2]]));
    }
}

#[test]
fn csv_from_duckdb_survives_splitting() {
    let sandbox = Sandbox::new();
    let table = format!("SELECT id, note, nested::TEXT AS nested FROM ({TABLE})");
    for (format, delimiter) in [("csv", ","), ("tsv", "\t")] {
        duckdb(&sandbox, &format!("COPY ({table}) TO 'table' (FORMAT csv, DELIMITER '{delimiter}')"));
        let run =
            copy(&sandbox, format!("--input table --input-format {format} --split-size 30000 --output out"));
        assert!(run.succeeds().json()["maps"]["total"].as_u64().unwrap() > 5);
        let expected = format!("SELECT coalesce(COLUMNS(*)::TEXT, '') FROM ({table})");
        let found = "FROM read_json('out/part-*', columns = {id: 'TEXT', note: 'TEXT', nested: 'TEXT'})";
        assert_same_rows(&sandbox, found, &expected);
    }
}

#[test]
fn duckdb_reads_csv_with_its_nulls_and_quotes() {
    let sandbox = Sandbox::new();
    let table = format!("SELECT id, note, ratio, even, day FROM ({TABLE})");
    duckdb(&sandbox, &format!("COPY ({table}) TO 'table.jsonl'"));
    let flags = "--output-format csv --csv-keep-formulas --compress gzip --reducers 3";
    let status: Value = copy(&sandbox, format!("--input table.jsonl --output out {flags}")).succeeds().json();
    assert_eq!(status["counters"]["jetmill"]["output_records"], 7000);
    assert_same_rows(&sandbox, "FROM read_csv('out/*.csv.gz', allow_quoted_nulls = false)", &table);
}
