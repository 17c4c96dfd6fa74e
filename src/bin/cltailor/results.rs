//! Saves an entry's results.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cltailor::clinfo::Draft;
use cltailor::codegen::{HostArray, Signature};
use cltailor::runtime::{AnyArray, Results, Value};
use cltailor::{npy, png};

const PIECE_BYTES: usize = 1 << 20;
const PICTURE_AXES: [usize; 2] = [2, 3];

/// Where results go.
#[derive(clap::Args)]
pub struct Saving {
    /// Write each result to DIR/NAME.npy
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write each result of two or three axes to DIR/NAME.png
    #[arg(long, requires = "out")]
    png: bool,
    /// Write each result whose elements are structs of two floats as complex numbers
    #[arg(long, requires = "out")]
    complex: bool,
}

impl Saving {
    /// Fails now, not after a long run, if the results cannot be saved.
    pub fn prepare(&self, signature: &Signature) -> Result<()> {
        let Some(folder) = &self.out else { return Ok(()) };
        let entry = &signature.name;
        let has_picture = signature.results.iter().any(|port| PICTURE_AXES.contains(&port.shape.len()));
        ensure!(!self.png || has_picture, "no result of `{entry}` has two or three axes, as --png needs");
        let has_pair = signature.results.iter().any(|port| npy::fits_complex(&port.element));
        ensure!(!self.complex || has_pair, "no result of `{entry}` holds structs of two floats, as --complex needs");
        let writable = fs::create_dir_all(folder).and_then(|()| Draft::new(&folder.join("never-committed")).map(drop));
        writable.with_context(|| format!("cannot write to the folder {}", folder.display()))?;
        require_distinct_names(folder, signature)
    }

    pub fn save(&self, results: &Results) -> Result<()> {
        let Some(folder) = &self.out else { return Ok(()) };
        let mut saved = SavedFiles::default();
        for (name, value) in results.iter() {
            saved.add(&folder.join(format!("{name}.npy")), |file| match value {
                &Value::Scalar(one) => Ok(npy::write(file, &HostArray::from_scalars(one.scalar_type(), &[], [one])?)?),
                Value::Array(array) => {
                    if self.complex && npy::fits_complex(array.element()) {
                        npy::write_complex_header(&mut *file, array.element(), array.shape())?;
                    } else {
                        npy::write_header(&mut *file, array.element(), array.shape())?;
                    }
                    pieces(array)?.try_for_each(|piece| Ok(npy::write_elements(&mut *file, &piece?)?))
                }
            })?;
        }
        // Pictures come last, so that one that cannot be made loses no data.
        for (name, value) in results.iter().filter(|_| self.png) {
            if let Value::Array(array) = value
                && PICTURE_AXES.contains(&array.shape().len())
            {
                saved.add(&folder.join(format!("{name}.png")), |file| Ok(png::write(file, &array.to_host()?)?))?;
            }
        }
        Ok(())
    }
}

/// Fails if two results would get one file, because their names differ only in case and the folder ignores that.
fn require_distinct_names(folder: &Path, signature: &Signature) -> Result<()> {
    let mut by_lower_case = HashMap::new();
    for port in &signature.results {
        if let Some(twin) = by_lower_case.insert(port.name.to_lowercase(), &port.name)
            && Draft::folder_ignores_case(folder)?
        {
            let (name, folder) = (&port.name, folder.display());
            bail!("the results `{twin}` and `{name}` would share a file, as names in {folder} ignore case; rename one");
        }
    }
    Ok(())
}

/// The real paths of the results that were saved, so that a link between two names cannot make one replace another.
#[derive(Default)]
struct SavedFiles(HashSet<PathBuf>);

impl SavedFiles {
    fn add(&mut self, path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let real_file = || fs::canonicalize(path).ok().filter(|real| real.is_file());
        if let Some(real) = real_file() {
            let (shown, twin) = (path.display(), real.display());
            ensure!(!self.0.contains(&real), "cannot write {shown}: it is {twin}, which holds another result");
        }
        replace_file(path, write)?;
        self.0.extend(real_file());
        Ok(())
    }
}

/// The elements of an array, a piece at a time, so that the host never holds a second copy.
pub fn pieces(array: &AnyArray) -> Result<impl Iterator<Item = Result<HostArray>>> {
    let (length, step) = (array.len(), PIECE_BYTES.div_ceil(array.element().bytes().max(1)));
    let flat = array.reshape(&[length])?;
    Ok((0..length).step_by(step).map(move |start| Ok(flat.slice(start..length.min(start + step))?.to_host()?)))
}

/// Writes a file whole or not at all, so that a failure spares the one that is there: it may be an input.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || {
        // A device or a pipe, such as /dev/stdout, is written in place, and a link keeps its target.
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return write(&mut fs::File::create(path)?);
        }
        let mut draft = BufWriter::new(Draft::new(path)?);
        write(&mut draft)?;
        Ok(draft.into_inner().map_err(|error| error.into_error())?.commit()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
