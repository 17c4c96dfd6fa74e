//! The search: best first among each launch's tables, with the other launches at their best so far.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use cltailor_codegen_target::plan::{Plan, Variant};
use cltailor_codegen_target::{Table, Tuned};
use rustc_hash::FxHashSet;

use super::race::{Length, Race};
use super::workshop::{Schedules, Subject, Workshop};
use super::{Progress, Trial};
use crate::{Entry, Error, Result};

/// The neighbours of a table this many times slower than the best are not tried.
const PROMISING: f64 = 1.2;
/// A launch with less than this share of the time cannot bring a gain that would be kept.
const LEAST_SHARE: f64 = 0.02;
/// The most time for one launch, which keeps sums of times from overflowing.
const LONGEST: Duration = Duration::from_secs(1 << 32);

/// Tables to try, each with the step that leads to it.
struct Lead {
    /// The time of the table that they come from, as a multiple of the best.
    ratio: f64,
    tables: VecDeque<(usize, Table)>,
}

impl Lead {
    /// It starts with the step that led here, which may well help again, and leaves for last those just tried.
    fn around(table: &Table, step: usize, ratio: f64) -> Self {
        let mut tables = VecDeque::from_iter(table.neighbours().into_iter().enumerate());
        tables.rotate_left(step);
        Self { ratio, tables }
    }
}

/// Schedules, as an entry that gave the right results.
#[derive(Clone)]
struct Holder {
    schedules: Schedules,
    entry: Entry,
}

/// What is known to be faster than the default, or else no schedules.
pub(super) struct Found {
    pub schedules: Schedules,
    /// The time of a call by default, and with the schedules.
    pub times: [Duration; 2],
    pub tried: usize,
    pub discards_stored: bool,
}

pub(super) struct Search<'a> {
    subject: &'a Subject<'a>,
    workshop: Workshop,
    /// The winner of the short races, which [`Self::confirm`] may yet dismiss.
    best: Holder,
    found: Found,
    start: Instant,
    budget: Duration,
    report: &'a mut dyn FnMut(&Progress) -> ControlFlow<()>,
}

fn variants<'a>(plan: &'a Plan, launch: &str) -> &'a [Variant] {
    plan.launch(launch).map_or(&[], |launch| launch.variants())
}

/// Equal for tables that differ only in what their launch ignores.
fn fingerprint(variant: &Variant) -> u64 {
    xxhash_rust::xxh3::xxh3_64(format!("{:?}", variant.code()).as_bytes())
}

impl<'a> Search<'a> {
    pub fn run(
        subject: &'a Subject<'a>,
        (start, budget): (Instant, Duration),
        workshop: Workshop,
        stored: &Schedules,
        report: &'a mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Found> {
        let mut launches = workshop.launches()?;
        let total: f64 = launches.iter().map(|launch| launch.2).sum();
        launches.retain(|(name, _, time)| time / total >= LEAST_SHARE && !subject.options.schedules.contains_key(name));
        let times = [workshop.time(&workshop.default)?; 2];
        let found = Found { schedules: Schedules::new(), times, tried: 0, discards_stored: false };
        let best = Holder { schedules: Schedules::new(), entry: workshop.default.clone() };
        let mut search = Self { subject, workshop, best, found, start, budget, report };
        let outcome = search.resume(stored).and_then(|()| search.all(&launches));
        match outcome {
            // A device that is lost for good does not undo what was confirmed on it.
            Err(error) if search.found.schedules.is_empty() => Err(error),
            _ => Ok(search.found),
        }
    }

    /// Goes on from an earlier result, if it still holds.
    fn resume(&mut self, stored: &Schedules) -> Result<()> {
        if stored.is_empty() {
            return Ok(());
        }
        let (workshop, plan) = (&self.workshop, self.subject.plan(stored)?);
        let mut schedules = stored.clone();
        schedules.retain(|launch, _| variants(&plan, launch).iter().any(|variant| variant.name == Tuned::VARIANT));
        match workshop.admit(plan, &schedules) {
            Ok(entry) if !schedules.is_empty() => {
                self.best = Holder { schedules, entry };
                self.found.discards_stored = self.confirm()? > 1.0;
            }
            Ok(_) | Err(Error::Invalid(_)) => self.found.discards_stored = true,
            // It may serve other sizes of its class.
            Err(error) => self.recover(&error)?,
        }
        Ok(())
    }

    fn all(&mut self, launches: &[(String, String, f64)]) -> Result<()> {
        for (at, (launch, variant, time)) in launches.iter().enumerate() {
            if self.start.elapsed() >= self.budget {
                break;
            }
            let share = time / launches[at..].iter().map(|launch| launch.2).sum::<f64>();
            let allowed = self.budget.saturating_sub(self.start.elapsed()).min(LONGEST).mul_f64(share);
            let confirming = Length::LONG.with_calls_of(self.found.times[0]).min(allowed / 2);
            self.climb(launch, variant, self.start.elapsed() + allowed - confirming)?;
            if self.best.schedules != self.found.schedules {
                self.confirm()?;
            }
        }
        Ok(())
    }

    /// Tries tables for one launch, until `end` after the start. `ran` is the variant that it takes by default.
    fn climb(&mut self, launch: &str, ran: &str, end: Duration) -> Result<()> {
        let default = self.workshop.default.clone();
        let defaults = default.plan().map_or(&[][..], |plan| variants(plan, launch));
        let Some(position) = defaults.iter().position(|variant| variant.name == ran) else { return Ok(()) };
        let first = self.best.schedules.get(launch).unwrap_or(&defaults[position].table).clone();
        let time = self.workshop.race(&self.best.entry, &self.best.entry, Length::SHORT)?.times()[0];
        if self.best.schedules.is_empty() {
            self.found.times = [time; 2];
        }
        self.tell(Trial { launch, table: &first, outcome: Ok(time), ratio: 1.0, is_best: true });

        // Rules of thumb passed over the variants before this one, or never reached those after it.
        let others = defaults.iter().filter(|variant| !["portable", "small groups"].contains(&variant.name.as_str()));
        let others = Lead { ratio: 0.0, tables: others.map(|variant| (0, variant.table.clone())).collect() };
        let (mut leads, mut tables, mut codes) =
            (vec![others, Lead::around(&first, 0, 1.0)], FxHashSet::default(), Vec::new());
        codes.extend(self.prepare(launch, &first).ok().flatten().map(|(_, _, code)| code));
        tables.insert(first);

        while self.start.elapsed() < end.min(self.budget) {
            let open = leads.iter_mut().filter(|lead| lead.ratio < PROMISING && !lead.tables.is_empty());
            let next = open.min_by(|a, b| a.ratio.total_cmp(&b.ratio)).and_then(|lead| lead.tables.pop_front());
            let Some((step, table)) = next else { break };
            if !tables.insert(table.clone()) {
                continue;
            }
            let outcome = match self.prepare(launch, &table) {
                Ok(Some((schedules, plan, code))) if !codes.contains(&code) => {
                    codes.push(code);
                    self.challenge(plan, schedules)
                }
                Ok(_) => continue,
                Err(error) => Err(error),
            };
            self.found.tried += 1;
            match outcome {
                Ok((holder, race)) => {
                    let (ratio, is_best) = (race.ratio(), race.is_won(1.3));
                    self.tell(Trial { launch, table: &table, outcome: Ok(race.times()[1]), ratio, is_best });
                    leads.push(Lead::around(&table, step, if is_best { ratio } else { ratio.max(1.0) }));
                    if is_best {
                        leads.iter_mut().for_each(|lead| lead.ratio /= ratio);
                        self.best = holder;
                    }
                }
                Err(error) => {
                    self.tell(Trial { launch, table: &table, outcome: Err(&error), ratio: f64::NAN, is_best: false });
                    self.recover(&error)?;
                }
            }
        }
        Ok(())
    }

    /// The best schedules with one table changed, their plan and the table's fingerprint, if it is legal.
    fn prepare(&self, launch: &str, table: &Table) -> Result<Option<(Schedules, Plan, u64)>> {
        let mut schedules = self.best.schedules.clone();
        schedules.insert(launch.into(), table.clone());
        let plan = catch_unwind(AssertUnwindSafe(|| self.subject.plan(&schedules)))
            .map_err(|_| Error::Unsupported("no code could be made for it".into()))??;
        let tuned = variants(&plan, launch).iter().find(|variant| variant.name == Tuned::VARIANT);
        Ok(tuned.map(fingerprint).map(|code| (schedules, plan, code)))
    }

    fn challenge(&self, plan: Plan, schedules: Schedules) -> Result<(Holder, Race)> {
        let entry = self.workshop.admit(plan, &schedules)?;
        let race = self.workshop.race(&self.best.entry, &entry, Length::SHORT)?;
        Ok((Holder { schedules, entry }, race))
    }

    /// Measures the best against the default afresh, since the winner of many short races may have been lucky.
    fn confirm(&mut self) -> Result<f64> {
        let race = self.workshop.race(&self.workshop.default, &self.best.entry, Length::LONG)?;
        let [default, kept] = self.found.times;
        if race.is_won(2.5) && race.ratio() < kept.div_duration_f64(default) {
            (self.found.schedules, self.found.times) = (self.best.schedules.clone(), race.times());
        } else {
            self.restore(self.found.schedules.clone())?;
        }
        Ok(race.ratio())
    }

    fn restore(&mut self, schedules: Schedules) -> Result<()> {
        let entry = self.workshop.device().entry(self.subject.plan(&schedules)?)?;
        self.workshop.call(&entry)?;
        self.best = Holder { schedules, entry };
        Ok(())
    }

    /// Opens the device again if a candidate has lost it.
    fn recover(&mut self, error: &Error) -> Result<()> {
        if matches!(error, Error::DeviceLost { .. }) {
            self.workshop = Workshop::open(self.subject)?;
            self.restore(self.best.schedules.clone())?;
        }
        Ok(())
    }

    fn tell(&mut self, trial: Trial) {
        if (self.report)(&Progress { elapsed: self.start.elapsed(), tried: self.found.tried, trial }).is_break() {
            self.budget = Duration::ZERO;
        }
    }
}
