//! Text tables, and series of one snapshot a file.

use super::writers::*;
use crate::support::*;

const CLEAN: &str = "t,u,v\n0,1.5,-2e-3\n0.5,0.25,4\n1,7,1e-105\n";

#[test]
fn tables_as_people_save_them_give_the_clean_result() -> Result {
    let semicolons = CLEAN.replace(',', ";").replace('.', ",");
    let texts = [
        CLEAN.into(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " \t "),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n,,\n\n# remark\n"),
        CLEAN.replace("t,u,v", "\u{feff}\"Time (s)\",\"u, mean\",\"v\""),
        CLEAN.replace("t,u,v", "Run 3 of 4,,\nRe,100,\nTIME,u,v\ns,m,m"),
        CLEAN.replace("t,u,v", "time,0.1,0.2"),
        CLEAN.replace("t,u,v", "% made by hand\n# t [s],u [m],v [m]").replace(',', " "),
        CLEAN.replace("2e-3", "2.0D-03").replace("1e-105", "1.0-105").replace(",4", ",+4 # checked"),
        CLEAN.replace("1.5", "\"1,5\"").replace("0.25", "\"0,25\"").replace("0.5", "\"0,5\""),
        format!("{}{CLEAN}", "# a long licence\n".repeat(3000)),
        format!("sep=;\n{semicolons}"),
        semicolons.replace(';', " "),
    ];
    let wide = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([wide, [b"\xb5 probe\n", CLEAN.as_bytes()].concat()]) {
        let text = String::from_utf8_lossy(&bytes);
        let series = read(&bytes, "").map_err(|error| format!("{text:?}: {error}"))?;
        assert_eq!((values(&series), series.step()?), (vec![1.5, -2e-3, 0.25, 4.0, 7.0, 1e-105], 0.5), "{text:?}");
    }
    Ok(())
}

#[test]
fn a_doubtful_table_is_refused_with_its_line_and_cause() {
    assert_refused!(read(CLEAN.replace("1.5", "1.5x"), ""), "line 2", "\"1.5x\"", "column \"u\"");
    assert_refused!(read(CLEAN.replace("0,1.5", "O,1.5"), ""), "line 2", "\"O\"");
    assert_refused!(read(CLEAN.replace("0.25,", ""), ""), "line 3", "2 field", "3 columns");
    assert_refused!(read(CLEAN.replace("0.25", ""), ""), "1 NaN", "[1, 0]");
    assert_refused!(read("t,u\n0,0,1,5\n0,5,2,5\n", ""), "line 1", "2 name", "4 columns", "decimal commas");
    assert_refused!(read("u\n1,5\n0,5\n", ""), "line 1", "decimal commas");
    assert_refused!(read("u;v\n1,5;1.234\n2,5;1\n", ""), "\"1,5\"", "\"1.234\"");
    assert_refused!(read("u\tv\n1,234\t12\n987\t1\n", ""), "\"1,234\"", "thousands");
    assert_refused!(read("just words\n", ""), "no rows of numbers");
    assert_refused!(read("1,".repeat(1 << 21), ""), "limit of 1048576");
}

#[test]
fn the_time_column_is_named_or_asked_for() -> Result {
    let bare = CLEAN.replace("t,u,v\n", "");
    for text in [bare.clone(), format!("# three word remark\n{bare}").replace(',', " "), format!(",0,1\n{bare}")] {
        assert_refused!(read(text, ""), "rises evenly", "--time-column", "--columns");
    }
    assert_eq!(read(&bare, "--time-column 0")?.times, [0.0, 0.5, 1.0]);
    assert_eq!(read(&bare, "--time-column none")?.shape, [3]);
    assert_eq!(values(&read(&bare, "--columns 2,1 --range :2")?), [-2e-3, 1.5, 4.0, 0.25]);
    assert_eq!(values(&read(CLEAN, "--columns t,u")?), [1.5, 0.25, 7.0]);
    assert_refused!(read(CLEAN, "--columns w"), "no column \"w\"", "2 \"v\"");
    assert_refused!(read(CLEAN.replace('u', "T"), ""), "both column \"t\" and column \"T\"");
    assert_refused!(read(CLEAN.replace("t,u", "x,T"), ""), "column \"T\"", "fall");
    assert_refused!(read(CLEAN.replace("0.5,", "0,"), "")?.step(), "not evenly spaced");
    let dated = "time,site,u\n2020-01-01,A 1,3\n2020-01-02,B,5\n";
    assert_refused!(read(dated, "--columns u"), "2020-01-01", "--dt");
    assert_eq!(values(&read(dated, "--columns u --dt 1")?), [3.0, 5.0]);
    Ok(())
}

#[test]
fn frames_are_read_in_natural_order() -> Result {
    let folder = tempfile::tempdir()?;
    for names in [["a2", "a10", "a011"], ["u0.25.csv", "u0.3.csv", "u1.csv"]] {
        let files = [2, 0, 1].map(|k| (names[k], format!("t,p,q\n{0},{k},5\n{0},7,6\n", 3 * k)));
        write_all(folder.path(), &files)?;
        let paths = files.map(|(name, _)| folder.path().join(name));
        let series = input("--columns p").read_frames::<f64>(&paths)?;
        assert_eq!((values(&series), series.step()?), (vec![0.0, 7.0, 1.0, 7.0, 2.0, 7.0], 3.0));
        let series = input("--range ::2 --dt 0.5").read_frames::<f64>(&paths)?;
        assert_eq!((series.shape, series.times), (vec![2, 2], vec![0.0, 1.0]));
        std::fs::write(&paths[0], "p,q\n1,2\n")?;
        assert_refused!(input("").read_frames::<f64>(&paths), names[2], "[1, 2]", "[2, 2]");
        std::fs::write(&paths[1], CLEAN)?;
        assert_refused!(input("").read_frames::<f64>(&paths), "several times", "--runs");
    }
    Ok(())
}
