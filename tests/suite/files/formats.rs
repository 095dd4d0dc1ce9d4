//! The binary formats, whole and damaged.

use std::f64::consts::FRAC_PI_4;

use darboux::io::DataFile;
use hdf5_pure::FileBuilder;
use proptest::{collection::vec, prelude::any};

use super::{counting, writers::*};
use crate::support::*;

#[test]
fn numpy_types_are_read_in_both_byte_orders() -> Result {
    let cases: [(&str, &[u8], f64); 8] = [
        ("f2", &[0xc1, 0x00], -2.5),
        ("f4", &(-2.5f32).to_be_bytes(), -2.5),
        ("i1", &[0xfd], -3.0),
        ("i2", &(-300i16).to_be_bytes(), -300.0),
        ("i8", &(-5i64 << 40).to_be_bytes(), -5.0 * 2f64.powi(40)),
        ("u2", &40_000u16.to_be_bytes(), 40_000.0),
        ("u4", &3_000_000_000u32.to_be_bytes(), 3e9),
        ("b1", &[1], 1.0),
    ];
    for (code, big, expected) in cases {
        for (order, bytes) in [('>', big.to_vec()), ('<', big.iter().rev().copied().collect())] {
            assert_eq!(values(&read(npy(&format!("'{order}{code}'"), false, "1,", &bytes), "")?), [expected]);
        }
    }
    assert_refused!(read(npy("'|O'", false, "2,", b"pickle"), ""), "Python objects");
    assert_refused!(read(npy(&format!("{}{}", "[".repeat(4000), "]".repeat(4000)), false, "2,", b""), ""), "records");
    assert_refused!(read(npy("'<f8'", false, "1,", &[0; 16]), ""), "8 bytes follow");
    Ok(())
}

#[test]
fn an_imaginary_part_is_dropped_only_if_it_is_rounding() -> Result {
    let numpy = |im: f64| npy("'<c16'", false, "2,", &doubles(&[1.0, im, 2.0, 0.0]));
    let parts = |im: f64| [element(9, &doubles(&[1.0, 2.0])), element(9, &doubles(&[im, 0.0]))];
    let matlab = |im: f64| mat(true, &[array("z", 0x806, &[2, 1], &parts(im))]);
    for file in [&numpy as &dyn Fn(f64) -> Vec<u8>, &matlab] {
        assert_eq!(values(&read(file(1e-9), "")?), [1.0, 2.0]);
        assert_refused!(read(file(0.5), ""), "5.0e-1", "--complex");
        assert_eq!(values(&read(file(0.5), "--complex real")?), [1.0, 2.0]);
        assert_eq!(values(&read(file(0.5), "--complex stack")?), [1.0, 0.5, 2.0, 0.0]);
    }
    Ok(())
}

/// Large enough to be mapped. In three axes, column-major features must be put in order.
#[test]
fn large_arrays_read_alike_whether_mapped_or_inflated() -> Result {
    let stored = counting(70 * 50 * 40);
    let matlab = [matrix("u", &[70, 50, 40], &stored)];
    let files = [npy("'<f8'", true, "70, 50, 40", &doubles(&stored)), mat(false, &matlab), mat(true, &matlab)];
    let at = |t: u32| (0..70).flat_map(move |i| (0..50).map(move |j| f64::from(i + 70 * j + 3500 * t)));
    for file in files {
        assert!(values(&read(file, "--time-axis 2 --range 1::3")?).into_iter().eq((1..40).step_by(3).flat_map(at)));
    }
    assert!(values(&read(npy("'<f8'", false, "40, 3500", &doubles(&stored)), "--time-axis 0")?) == stored);

    let mut file = FileBuilder::new();
    let stored = counting(30 * 20_000);
    file.create_dataset("chunked").with_f64_data(&stored).with_shape(&[30, 20_000]).with_chunks(&[30, 700]);
    file.create_dataset("plain").with_f64_data(&stored).with_shape(&[30, 20_000]);
    let bytes = file.finish()?;
    for name in ["chunked", "/plain"] {
        assert!(values(&read(&bytes, &format!("--var {name} --time-axis 0"))?) == stored);
    }
    Ok(())
}

fn with_cells(compressed: bool) -> Vec<u8> {
    let runs = [matrix("", &[2, 3], &counting(6)), array("", 6, &[2, 4], &[element(2, &[9, 8, 7, 6, 5, 4, 3, 2])])];
    let times = [matrix("", &[3, 1], &[0.0, 0.5, 1.0]), matrix("", &[4, 1], &[5.0, 5.5, 6.0, 6.5])];
    mat(compressed, &[array("Y", 1, &[2, 1], &runs), array("s", 2, &[1, 1], &[]), array("t", 1, &[2, 1], &times)])
}

#[test]
fn cells_are_runs_and_a_struct_is_refused_by_name() -> Result {
    let folder = tempfile::tempdir()?;
    for file in [false, true].map(with_cells) {
        write_all(folder.path(), &[("a.mat", &file)])?;
        let runs = input("").read_runs::<f64>(folder.path().join("a.mat"))?;
        assert_eq!((runs.len(), values(&runs[0]), &runs[1].times), (2, counting(6), &vec![5.0, 5.5, 6.0, 6.5]));
        assert!(runs[0].to_string().contains("not read: \"s\" [1, 1] (a struct)"));
        assert_eq!(values(&read(&file, "--var Y/1 --range 2:")?), [5.0, 4.0, 3.0, 2.0]);
        assert_refused!(read(&file, ""), "2 runs", "--var Y/0");
        assert_refused!(read(&file, "--var s"), "\"s\" holds a struct", "'-struct'");
    }
    Ok(())
}

#[test]
fn netcdf_attributes_unpack_and_mask_a_dataset() -> Result {
    let series = read(netcdf()?, "")?;
    assert_eq!((values(&series), series.step()?, series.mask().left_out()), (vec![11.0, 12.0, 14.0], 0.25, &[1][..]));
    assert_refused!(read(b"CDF\x01\0\0\0\0", ""), "classic netCDF", "nccopy");
    Ok(())
}

#[test]
fn claims_beyond_the_file_or_the_limits_are_refused() -> Result {
    assert_refused!(read(npy("'<f8'", false, "1000000, 1000000", &[0; 8]), ""), "needs 8000000000000 bytes");
    assert_refused!(read(npy("'<f8'", false, "0, 4611686018427387904, 4", &[]), ""), "claims the shape");
    assert_refused!(read(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", ""), "4294967295", "10000");
    assert_refused!(read(mat(false, &[matrix("u", &[1 << 20, 1 << 20], &[1.0])]), ""), "\"u\" has shape", "8 bytes");
    assert_refused!(read(mat(true, &[array("c", 1, &[1 << 20, 1], &[])]), ""), "limit of 20000");
    let mut huge = matrix("u", &[2, 2], &counting(4));
    huge[7] = 0x7f;
    assert_refused!(read(mat(true, &[huge]), ""), "would inflate", "268435456");

    let mut file = FileBuilder::new();
    file.create_dataset("u").with_unallocated_storage(hdf5_pure::make_f64_type(), &[1 << 20, 1 << 10]);
    assert_refused!(read(file.finish()?, ""), "would inflate to 8589934592");

    let folder = tempfile::tempdir()?;
    super::write_npz(&folder.path().join("a.npz"), &[("u", &[4], &counting(4))])?;
    let mut archive = std::fs::read(folder.path().join("a.npz"))?;
    let directory = archive.windows(4).position(|start| start == b"PK\x01\x02").ok_or("no directory")?;
    archive[directory + 27] = 0x7f;
    assert_refused!(read(archive, ""), "would inflate");
    Ok(())
}

#[test]
fn a_changed_value_in_a_compressed_variable_is_caught_by_its_checksum() {
    let mut file = mat(true, &[matrix("u", &[4, 1], &counting(4))]);
    *file.last_mut().expect("a checksum") ^= 1;
    assert_refused!(read(file, ""), "cannot be read as a MAT file");
}

#[test]
fn mutated_files_never_panic_and_cut_ones_are_refused() -> Result {
    let folder = tempfile::tempdir()?;
    let single = [matrix("u", &[2, 3], &counting(6))];
    let table = b"# run 1\r\n\"t\";\"u\";\r\n0;1,5D-3;\r\n0,5;NaN;\r\n1;2;\r\n".to_vec();
    let mut files =
        vec![mat(false, &single), mat(true, &single), netcdf()?, with_cells(false), with_cells(true), table];
    files.push(npy("'<c8'", true, "2, 2", &[0; 32]));
    files.extend(external("formats/matjl/v7.3_array.mat").map(std::fs::read).transpose()?);
    let path = folder.path().join("damaged");
    property(4000, (0..files.len(), vec((0.0..1.0, any::<u8>()), 1..4)), |(kind, changes), _| {
        let mut bytes = files[kind].clone();
        let place = |part: f64| (part * files[kind].len() as f64) as usize;
        let cut = read(&bytes[..place(changes[0].0)], "--time-axis 0");
        // Files of several variables or lines are valid when they are cut between two.
        assert!(kind > 2 || cut.is_err(), "file {kind} was accepted when cut");
        changes.iter().for_each(|&(part, byte)| bytes[place(part)] = byte);
        std::fs::write(&path, bytes)?;
        _ = input("--time-axis 0").read_runs::<f32>(&path);
        if let Ok(mut file) = DataFile::open(&path) {
            (0..file.variables().len()).for_each(|index| _ = file.read_parts::<f64>(index));
        }
        Ok(())
    })
}

#[test]
fn files_that_matlab_wrote_have_their_known_contents() -> Result {
    let Some(folder) = external("formats") else { return Ok(()) };
    // The shape, and the real and imaginary values in MATLAB's order.
    let get = |file: &str, name: &str| -> Result<_> {
        let mut file = DataFile::open(folder.join(file))?;
        let index = file.variables().iter().position(|variable| variable.name == name).ok_or("no such variable")?;
        let (real, imaginary) = file.read_parts::<f64>(index)?;
        let shape = real.shape().to_vec();
        Ok((shape, Vec::from_iter([real].into_iter().chain(imaginary).flat_map(|part| part.reversed_axes()))))
    };
    let angles = Vec::from_iter(counting(9).iter().map(|k| k * FRAC_PI_4));
    for version in ["6.1_SOL2", "6.5.1_GLNX86", "7.4_GLNX86"] {
        let get = |name: &str| get(&format!("scipy/{name}_{version}.mat"), name);
        assert_eq!(get("testdouble")?, (vec![1, 9], angles.clone()));
        assert_eq!(
            get("testmatrix")?,
            (vec![3, 5], [1, 2, 3, 2, 0, 0, 3, 0, 0, 4, 0, 0, 5, 0, 0].map(f64::from).into())
        );
        assert_eq!(get("test3dmatrix")?, (vec![2, 3, 4], counting(25)[1..].into()));
        let (found, circle) =
            (get("testcomplex")?.1, angles.iter().map(|x| x.cos()).chain(angles.iter().map(|x| x.sin())));
        assert!(found.len() == 18 && found.iter().zip(circle).all(|(a, b)| (a - b).abs() < 1e-15));
    }
    for name in ["testdouble", "testmatrix", "testcomplex"] {
        assert_refused!(get(&format!("scipy/{name}_4.2c_SOL2.mat"), name), "v4", "'-v7'");
    }
    assert_refused!(get("scipy/testhdf5_7.4_GLNX86.mat", "testdouble"), "v7.3", "layout", "'-v7'");
    assert_eq!(get("scipy/big_endian.mat", "floats")?, (vec![2, 2], vec![2.0, 3.0, 3.0, 4.0]));
    assert_refused!(get("scipy/big_endian.mat", "strings/0"), "holds text");
    for version in ["v6", "v7", "v7.3"] {
        for name in "int8 uint8 int16 uint16 int32 uint32 int64 uint64 single double logical".split(' ') {
            assert_eq!(get(&format!("matjl/{version}_simple.mat"), name)?, (vec![1, 1], vec![1.0]));
        }
    }
    let arrays = |name| get("matjl/v7.3_array.mat", name);
    assert_eq!([arrays("a1x2")?, arrays("a2x1")?], [(vec![1, 2], vec![1.0, 2.0]), (vec![2, 1], vec![1.0, 2.0])]);
    assert_eq!(arrays("a2x2")?.1, [1.0, 4.0, 3.0, 2.0]);
    assert_eq!(arrays("a2x2x2")?.1, [1.0, 4.0, 3.0, 2.0, 1.0, 3.0, 2.0, 4.0]);
    assert_refused!(arrays("string"), "holds text");
    assert_refused!(arrays("empty"), "holds nothing");
    for (name, sum) in [("var1", 8144.986572828), ("var2", 8232.016257164)] {
        assert!((get("matjl/v7.3_partial.mat", name)?.1.iter().sum::<f64>() - sum).abs() < 1e-8);
    }
    Ok(())
}

#[test]
fn the_wake_is_found_in_a_file_laid_out_as_the_dmd_books() -> Result {
    use clap::{Args, FromArgMatches};
    use reproduction::wake::Source;

    let field =
        |name, fill: &[u8]| array(name, 6, &[89_351, 151], &[element(2, &fill.repeat(89_351 * 151 / fill.len()))]);
    let ramp = Vec::from_iter(0..151);
    let arrays = [field("UALL", &[1]), field("VORTALL", &ramp), matrix("nx", &[1, 1], &[199.0])];
    let folder = tempfile::tempdir()?;
    write_all(folder.path(), &[("CYLINDER_ALL.mat", mat(false, &arrays))])?;
    let line = ["study".into(), "--data".into(), folder.path().join("CYLINDER_ALL.mat")];
    let source = Source::from_arg_matches(&Source::augment_args(clap::Command::new("study")).get_matches_from(line))?;
    let wake = source.load::<f32>().map_err(|error| error.to_string())?;
    assert_eq!((wake.view().shape(), wake.view()[(5, 2)]), ((89_351, 151), ((5 + 2 * 89_351) % 151) as f32));
    Ok(())
}
