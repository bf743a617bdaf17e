//! Holds an answer to the conditions.

use surecall_health_core::{Finding, Json, Object, RenderError, Timestamp};

use super::{
    Check, Expect, Test, cut, fresh,
    records::{self, Record, Records},
    squeeze,
};
use crate::verifier::{Doubt, present, skipped};

const CUT: &str = "the destination's answer is cut short, or is one page of several";

/// How near one record comes to what was asked for, worst first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Other,
    Differs(String),
    Unclear(String),
    Whole,
}

impl Expect {
    /// What it means when the destination says that there is no such record.
    pub(crate) fn not_found(&self, method: &str) -> Finding {
        if self.gone { present(method) } else { Finding::Absent }
    }

    /// Plain text where fields are expected is a sign-in page or an error, not a missing record.
    pub(crate) fn can_read(&self, answer: &Json) -> Result<(), Doubt> {
        let wants_fields = self.checks.iter().any(|check| !check.at.as_str().is_empty());
        if wants_fields && answer.is_string() { Err(Doubt::new("the answer is not JSON")) } else { Ok(()) }
    }

    /// What is left of `found` if it comes from one page of several: only a record that was seen.
    pub(crate) fn on_one_page(&self, found: Finding) -> Result<Finding, Doubt> {
        match (&found, self.gone) {
            (Finding::Present(_), false) | (Finding::Absent, true) | (Finding::Plausible(_), _) => Ok(found),
            _ => Err(Doubt::new(CUT)),
        }
    }

    /// What `answer` shows about the call in `scope`, which began at `since`.
    pub(crate) fn judge(
        &self,
        method: &str,
        answer: Json,
        scope: Object,
        since: Timestamp,
    ) -> Result<Finding, Doubt> {
        let records = Records::of(&answer, &self.checks)?;
        let mut fits = Vec::new();
        for scope in self.scopes(scope)? {
            let wanted =
                self.checks.iter().map(|check| check.wanted(&scope)).collect::<Result<Vec<_>, _>>()?;
            if !wanted.is_empty() && wanted.iter().all(Option::is_none) {
                continue;
            }
            let best = records.candidates(&wanted).map(|record| self.fit(record, &wanted, since)).max();
            fits.push(best.unwrap_or(Fit::Other));
        }

        if fits.is_empty() {
            // The call asks for nothing that could be looked for, so it is neither proven nor false.
            return Ok(skipped());
        }
        if fits.iter().any(|fit| *fit != Fit::Whole)
            && cut::is_cut(&answer, &self.checks, self.truncated.as_ref())
        {
            return Err(Doubt::new(CUT));
        }
        // An error in the guise of a success lacks the record too.
        if self.gone
            && let Some(first) = self.checks.first()
            && !self.checks.iter().any(|check| records::has_place_for(check.at.as_str(), &answer))
        {
            return Err(Doubt(format!("the destination's answer leaves out {}", first.at)));
        }
        let (mut done, mut differs) = (0, None);
        for fit in &fits {
            match fit {
                Fit::Unclear(why) => return Err(Doubt::new(why)),
                Fit::Differs(what) if !self.gone => differs = Some(what),
                Fit::Whole if !self.gone => done += 1,
                Fit::Other if self.gone => done += 1,
                _ => {}
            }
        }
        Ok(match (done, differs) {
            _ if done == fits.len() => present(method),
            (0, None) => Finding::Absent,
            (0, Some(what)) => {
                Finding::Partial(format!("the stored value is not the requested one at {what}"))
            }
            _ => Finding::Partial(format!("only {done} of {} items are as requested", fits.len())),
        })
    }

    /// One scope for each record that is wanted.
    fn scopes(&self, scope: Object) -> Result<Vec<Object>, Doubt> {
        let Some(list) = &self.each else { return Ok(vec![scope]) };
        let (at, only_last) =
            list.as_str().strip_suffix("/-1").map_or((list.as_str(), false), |at| (at, true));
        let found = records::select(at, &scope.to_json());
        if found.is_empty() {
            return Err(RenderError::Missing(list.clone()).into());
        }
        let items: Vec<_> =
            found.into_iter().flat_map(|found| found.as_array().unwrap_or(vec![found])).collect();
        let first = if only_last { items.len().saturating_sub(1) } else { 0 };
        Ok(items.into_iter().skip(first).map(|item| scope.clone().with("item", item)).collect())
    }

    fn fit(&self, record: &Record, wanted: &[Option<Json>], since: Timestamp) -> Fit {
        // If no condition picks a record out, the answer itself is the record.
        let only_compares =
            |check: &Check| matches!(check.test, Test::Stored(_)) && !check.at.as_str().contains("/*/");
        let mut recognised = self.checks.iter().all(only_compares);
        let (mut differing, mut unclear) = (Vec::new(), None);
        for ((check, found), wanted) in self.checks.iter().zip(record).zip(wanted) {
            let Some(wanted) = wanted else { continue };
            let at = &check.at;
            match &check.test {
                Test::Fresh => match fresh::is_fresh(found, since, self.allowance) {
                    Ok(true) => recognised = true,
                    Ok(false) => return Fit::Other,
                    Err(why) => {
                        recognised |= found.iter().any(|time| !time.is_null());
                        unclear = Some(format!("the record's time at {at} {why}"));
                    }
                },
                _ if check.holds(found, wanted, self.gone) => recognised = true,
                _ if found.iter().any(|found| cut::is_start_of(found, wanted)) => {
                    recognised = true;
                    unclear = Some(format!("the value at {at} is cut short"));
                }
                Test::Stored(_) if found.is_empty() && !check.is_on_items() => {
                    unclear = Some(format!("the destination's answer leaves out {at}"));
                }
                Test::Stored(_) => differing.push(at.as_str()),
                Test::Equals(_) | Test::Contains(_) => return Fit::Other,
            }
        }
        match unclear {
            _ if !recognised => Fit::Other,
            Some(why) => Fit::Unclear(why),
            None if differing.is_empty() => Fit::Whole,
            None => Fit::Differs(differing.join(", ")),
        }
    }
}

impl Check {
    /// The value to look for, or `None` if it is optional and the call left it out.
    fn wanted(&self, scope: &Object) -> Result<Option<Json>, RenderError> {
        match &self.test {
            Test::Equals(value) | Test::Stored(value) => value.render_optional(scope),
            Test::Contains(text) => {
                let text = squeeze(&text.render(scope)?);
                Ok((!text.is_empty()).then(|| text.as_str().into()))
            }
            Test::Fresh => Ok(Some(Json::NULL)),
        }
    }

    /// Whether it points at the items of a list, among which it looks for those of a wanted list.
    pub(super) fn is_on_items(&self) -> bool {
        self.at.as_str().ends_with("/*")
    }

    fn holds(&self, found: &[Json], wanted: &Json, gone: bool) -> bool {
        if let Test::Contains(_) = self.test {
            let wanted = wanted.as_text().unwrap_or_default();
            return found.iter().filter_map(Json::as_text).any(|text| squeeze(&text).contains(&*wanted));
        }
        match wanted.as_array().filter(|_| self.is_on_items()) {
            // A list is there when all of it is, and gone when none of it is.
            Some(items) if gone => records::among(found, &items) > 0,
            Some(items) => records::among(found, &items) == items.len(),
            None => found.iter().any(|found| found.same_value(wanted)),
        }
    }
}
