//! The search. It first settles the forms, which decide what launches there are. Then it goes best first among each
//! launch's tables, with the other launches at their best so far.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use cltailor_codegen_target::plan::{Launch, Neighbour, Plan, VariantKind};
use cltailor_codegen_target::{Table, Tuned};
use rustc_hash::FxHashSet;

use super::race::{Length, Race};
use super::workshop::{Share, Subject, Workshop};
use super::{Change, Progress, Trial};
use crate::{Entry, Error, Result};

/// The neighbours of a table this many times slower than the best are not tried.
const PROMISING: f64 = 1.2;
/// A launch with less than this share of the time cannot bring a gain that would be kept.
const LEAST_SHARE: f64 = 0.02;
/// The choices between forms may take one part in this many of the budget.
const PARTS_FOR_FORMS: u32 = 2;
/// By how many standard deviations a challenger must win to lead the search, and to be kept.
const LEADING_DEVIATIONS: f64 = 1.3;
const KEPT_DEVIATIONS: f64 = 2.5;
/// The most time for one launch, which keeps sums of times from overflowing.
const LONGEST: Duration = Duration::from_secs(1 << 32);

/// Tables to try, each with the step that leads to it.
struct Lead {
    /// The time of the table that they come from, as a multiple of the best.
    ratio: f64,
    tables: VecDeque<Neighbour>,
}

impl Lead {
    /// It starts with the step that led here, which may well help again, and leaves for last those just tried.
    fn around(launch: &Launch, table: &Table, last_step: usize, ratio: f64) -> Self {
        let mut tables = VecDeque::from(launch.neighbours(table));
        tables.rotate_left(tables.partition_point(|neighbour| neighbour.step < last_step));
        Self { ratio, tables }
    }

    /// The launch's default schedules. Rules of thumb passed over some of them, and never reached others.
    fn of_defaults(launch: &Launch) -> Self {
        let defaults = launch.variants().iter().filter(|variant| variant.kind == VariantKind::Default);
        Self {
            ratio: 0.0,
            tables: defaults.map(|variant| Neighbour { step: 0, table: variant.table.clone() }).collect(),
        }
    }
}

/// The best schedules with one table changed.
struct Challenger {
    tuned: Tuned,
    plan: Plan,
    /// That of the changed launch's code.
    fingerprint: u64,
}

/// Tuning, as an entry that gave the right results.
#[derive(Clone)]
struct Holder {
    tuned: Tuned,
    entry: Entry,
}

/// How a candidate did against the best before it.
struct Verdict {
    ratio: f64,
    is_best: bool,
}

/// What is known to be faster than the default, or else nothing.
pub(super) struct Found {
    pub tuned: Tuned,
    /// The time of a call by default, and with the tuning.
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

/// A hash of the code that a launch has for its tuned table, unless the table is illegal or past the device's limits.
/// Tables that differ in something that the body has no use for have the same.
fn fingerprint(plan: &Plan, launch: &str) -> Option<u64> {
    let tuned = plan.launch(launch)?.variants().iter().find(|variant| variant.kind == VariantKind::Tuned)?;
    Some(xxhash_rust::xxh3::xxh3_64(format!("{:?}", tuned.code().ok()?).as_bytes()))
}

impl<'a> Search<'a> {
    pub fn run(
        subject: &'a Subject<'a>,
        (start, budget): (Instant, Duration),
        workshop: Workshop,
        stored: &Tuned,
        report: &'a mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Found> {
        let times = [workshop.time(&workshop.default)?; 2];
        let found = Found { tuned: Tuned::default(), times, tried: 0, discards_stored: false };
        let best = Holder { tuned: Tuned::default(), entry: workshop.default.clone() };
        let mut search = Self { subject, workshop, best, found, start, budget, report };
        let outcome = search.resume(stored).and_then(|()| search.forms()).and_then(|()| search.tables());
        match outcome {
            // A device that is lost for good does not undo what was confirmed on it.
            Err(error) if search.found.tuned.is_empty() => Err(error),
            _ => Ok(search.found),
        }
    }

    /// Goes on from an earlier result, if it still holds.
    fn resume(&mut self, stored: &Tuned) -> Result<()> {
        if stored.is_empty() {
            return Ok(());
        }
        let (workshop, plan) = (&self.workshop, self.subject.plan(stored)?);
        let mut tuned = stored.clone();
        tuned.schedules.retain(|launch, _| fingerprint(&plan, launch).is_some());
        tuned.forms.retain(|form, _| plan.forms.contains(form));
        match workshop.admit(plan, &tuned.schedules) {
            Ok(entry) if !tuned.is_empty() => {
                self.best = Holder { tuned, entry };
                self.found.discards_stored = self.confirm()? > 1.0;
            }
            Ok(_) | Err(Error::Invalid(_)) => self.found.discards_stored = true,
            // It may serve other sizes of its class.
            Err(error) => self.recover(&error)?,
        }
        Ok(())
    }

    /// Tries the other side of each choice between forms, with the default schedules.
    fn forms(&mut self) -> Result<()> {
        let forms = self.workshop.default.plan().map(|plan| plan.forms.clone()).unwrap_or_default();
        for (form, is_taken) in forms.iter().flat_map(|form| [(form, false), (form, true)]) {
            if self.start.elapsed() >= self.budget / PARTS_FOR_FORMS {
                break;
            }
            let mut tuned = self.best_forms();
            tuned.forms.insert(form.clone(), is_taken);
            let Some(outcome) = self.challenge_form(tuned).transpose() else { continue };
            if let Some(Verdict { is_best: true, .. }) = self.judge(form, Change::Form { is_taken }, outcome)? {
                self.confirm()?;
            }
        }
        Ok(())
    }

    fn best_forms(&self) -> Tuned {
        Tuned { forms: self.best.tuned.forms.clone(), ..Tuned::default() }
    }

    /// There is no race if the call runs the same launches as with the best.
    fn challenge_form(&self, tuned: Tuned) -> Result<Option<(Holder, Race)>> {
        let workshop = &self.workshop;
        let entry = workshop.admit(self.subject.plan(&tuned)?, &tuned.schedules)?;
        if workshop.launches_run(&entry)? == workshop.launches_run(&self.best.entry)? {
            return Ok(None);
        }
        let race = workshop.race(&self.best.entry, &entry, Length::SHORT)?;
        Ok(Some((Holder { tuned, entry }, race)))
    }

    fn tables(&mut self) -> Result<()> {
        let forms = self.best_forms();
        let defaults = if forms.is_empty() {
            self.workshop.default.clone()
        } else {
            self.workshop.device().entry(self.subject.plan(&forms)?)?
        };
        let mut launches = self.workshop.launches(&defaults)?;
        let total: f64 = launches.iter().map(|share| share.seconds).sum();
        let is_pinned = |share: &Share| self.subject.options.schedules.contains_key(&share.launch);
        launches.retain(|share| share.seconds / total >= LEAST_SHARE && !is_pinned(share));
        for (at, Share { launch, variant, seconds }) in launches.iter().enumerate() {
            if self.start.elapsed() >= self.budget {
                break;
            }
            let share = seconds / launches[at..].iter().map(|share| share.seconds).sum::<f64>();
            let allowed = self.budget.saturating_sub(self.start.elapsed()).min(LONGEST).mul_f64(share);
            let confirming = Length::LONG.with_calls_of(self.found.times[0]).min(allowed / 2);
            let Some(defaults) = defaults.plan().and_then(|plan| plan.launch(launch)) else { continue };
            self.climb(defaults, variant, self.start.elapsed() + allowed - confirming)?;
            if self.best.tuned != self.found.tuned {
                self.confirm()?;
            }
        }
        Ok(())
    }

    /// Tries tables for one launch, until `end` after the start. `ran` is the variant that it takes by default.
    fn climb(&mut self, defaults: &Launch, ran: &str, end: Duration) -> Result<()> {
        let launch = &defaults.name;
        let Some(ran) = defaults.variant(ran) else { return Ok(()) };
        let first = self.best.tuned.schedules.get(launch).unwrap_or(&ran.table).clone();
        let time = self.workshop.race(&self.best.entry, &self.best.entry, Length::SHORT)?.times()[0];
        if self.best.tuned.is_empty() {
            self.found.times = [time; 2];
        }
        self.tell(Trial { launch, change: Change::Table(&first), outcome: Ok(time), ratio: 1.0, is_best: true });

        let mut leads = vec![Lead::of_defaults(defaults), Lead::around(defaults, &first, 0, 1.0)];
        let mut fingerprints = FxHashSet::default();
        if let Ok(Some(challenger)) = self.prepare(launch, &first) {
            fingerprints.insert(challenger.fingerprint);
        }
        let mut tables = FxHashSet::from_iter([first]);

        while self.start.elapsed() < end.min(self.budget) {
            let open = leads.iter_mut().filter(|lead| lead.ratio < PROMISING && !lead.tables.is_empty());
            let next = open.min_by(|a, b| a.ratio.total_cmp(&b.ratio)).and_then(|lead| lead.tables.pop_front());
            let Some(Neighbour { step, table }) = next else { break };
            if !tables.insert(table.clone()) {
                continue;
            }
            let outcome = match self.prepare(launch, &table) {
                Ok(Some(challenger)) if fingerprints.insert(challenger.fingerprint) => self.challenge(challenger),
                Ok(_) => continue,
                Err(error) => Err(error),
            };
            let Some(Verdict { ratio, is_best }) = self.judge(launch, Change::Table(&table), outcome)? else {
                continue;
            };
            leads.push(Lead::around(defaults, &table, step, if is_best { ratio } else { ratio.max(1.0) }));
            if is_best {
                for lead in &mut leads {
                    lead.ratio /= ratio;
                }
            }
        }
        Ok(())
    }

    /// Reports a candidate, and makes it the best if it has won its race. One that is dismissed gets no verdict.
    fn judge(&mut self, launch: &str, change: Change, outcome: Result<(Holder, Race)>) -> Result<Option<Verdict>> {
        self.found.tried += 1;
        match outcome {
            Ok((holder, race)) => {
                let (ratio, is_best) = (race.ratio(), race.is_won(LEADING_DEVIATIONS));
                self.tell(Trial { launch, change, outcome: Ok(race.times()[1]), ratio, is_best });
                if is_best {
                    self.best = holder;
                }
                Ok(Some(Verdict { ratio, is_best }))
            }
            Err(error) => {
                self.tell(Trial { launch, change, outcome: Err(&error), ratio: f64::NAN, is_best: false });
                self.recover(&error).map(|()| None)
            }
        }
    }

    /// Generates the code for a table, if it is legal.
    fn prepare(&self, launch: &str, table: &Table) -> Result<Option<Challenger>> {
        let mut tuned = self.best.tuned.clone();
        tuned.schedules.insert(launch.into(), table.clone());
        let generate = || {
            let plan = self.subject.plan(&tuned)?;
            Ok(fingerprint(&plan, launch).map(|fingerprint| Challenger { tuned, plan, fingerprint }))
        };
        catch_unwind(AssertUnwindSafe(generate))
            .map_err(|_| Error::Unsupported("no code could be made for it".into()))?
    }

    fn challenge(&self, Challenger { plan, tuned, .. }: Challenger) -> Result<(Holder, Race)> {
        let entry = self.workshop.admit(plan, &tuned.schedules)?;
        let race = self.workshop.race(&self.best.entry, &entry, Length::SHORT)?;
        Ok((Holder { tuned, entry }, race))
    }

    /// Measures the best against the default afresh, since the winner of many short races may have been lucky.
    fn confirm(&mut self) -> Result<f64> {
        let race = self.workshop.race(&self.workshop.default, &self.best.entry, Length::LONG)?;
        let [default, kept] = self.found.times;
        if race.is_won(KEPT_DEVIATIONS) && race.ratio() < kept.div_duration_f64(default) {
            (self.found.tuned, self.found.times) = (self.best.tuned.clone(), race.times());
        } else {
            self.restore(self.found.tuned.clone())?;
        }
        Ok(race.ratio())
    }

    fn restore(&mut self, tuned: Tuned) -> Result<()> {
        let entry = self.workshop.device().entry(self.subject.plan(&tuned)?)?;
        self.workshop.call(&entry)?;
        self.best = Holder { tuned, entry };
        Ok(())
    }

    /// Opens the device again if a candidate has lost it.
    fn recover(&mut self, error: &Error) -> Result<()> {
        if matches!(error, Error::DeviceLost { .. }) {
            self.workshop = Workshop::open(self.subject)?;
            self.restore(self.best.tuned.clone())?;
        }
        Ok(())
    }

    fn tell(&mut self, trial: Trial) {
        if (self.report)(&Progress { elapsed: self.start.elapsed(), tried: self.found.tried, trial }).is_break() {
            self.budget = Duration::ZERO;
        }
    }
}
