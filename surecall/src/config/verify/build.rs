//! From a checked `verify` table to its verifier.

use std::sync::Arc;

use surecall_health_core::{CommandTemplate, Template, TemplateError, UrlTemplate};
use surecall_verifiers::{
    All, Any, Command, Deployment, Expect, File, Http, Human, Program, ReadBack, ResultCheck, Rubric, Unless,
    Verifier,
};

use super::{Texts, Verify};
use crate::config::{Config, endpoint, server::set, values::variable};

type Built<T> = Result<T, Box<dyn std::error::Error>>;

impl Verify {
    pub(super) fn build(&self, config: &Config) -> Built<Arc<dyn Verifier>> {
        let program = |words: &CommandTemplate| {
            Program::from(words.clone())
                .in_folder(config.resolve("."))
                .without_variables(endpoint::withheld(config))
        };
        let members = self.all.iter().chain(&self.any).flatten().map(|member| member.build(config));
        let mut members = members.collect::<Built<Vec<_>>>()?.into_iter();

        let verifier: Arc<dyn Verifier> = match (self, members.next()) {
            (Self { all: Some(_), .. }, Some(first)) => Arc::new(members.fold(All::of(first), All::and)),
            (_, Some(first)) => Arc::new(members.fold(Any::of(first), Any::or)),
            (Self { tool: Some(tool), .. }, _) => {
                let lookup = ReadBack::new(tool, self.arguments.clone().unwrap_or_default())?;
                Arc::new(
                    Texts::of(&self.not_found)
                        .iter()
                        .fold(lookup, ReadBack::not_found)
                        .expect(self.conditions()?),
                )
            }
            (Self { file: Some(path), .. }, _) => Arc::new(self.file(config, path)?),
            (Self { http: Some(url), .. }, _) => Arc::new(self.http(url)?),
            (Self { deployment: Some(url), revision: Some(revision), .. }, _) => {
                let (at, wanted) = revision.first_key_value().ok_or("`revision` is empty")?;
                Arc::new(Deployment::new(self.http(url)?, at.clone(), wanted.clone())?)
            }
            (Self { command: Some(words), .. }, _) => {
                Arc::new(Command::new(program(words)).expect(self.conditions()?))
            }
            (Self { judge: Some(words), criteria: Some(criteria), .. }, _) => {
                Arc::new(set(Rubric::new(criteria, program(words)), self.bar, Rubric::bar))
            }
            (Self { result: Some(true), .. }, _) => Arc::new(ResultCheck::new(self.conditions()?)),
            _ => Arc::new(Human),
        };
        Ok(match &self.unless {
            Some(flag) => Arc::new(Unless::new(flag.0.clone(), verifier)?),
            None => verifier,
        })
    }

    fn conditions(&self) -> Result<Expect, TemplateError> {
        let mut expect = set(Expect::new(), self.allowance.map(|span| span.0), Expect::allowance);
        for (at, value) in self.expect.clone().unwrap_or_default() {
            expect = expect.equals(at, value)?;
        }
        for (at, text) in self.contains.clone().unwrap_or_default() {
            expect = expect.contains(at, text)?;
        }
        for (at, value) in self.stored.clone().unwrap_or_default() {
            expect = expect.stored(at, value)?;
        }
        expect = self.fresh.iter().map(|at| at.0.clone()).try_fold(expect, Expect::fresh)?;
        expect = self.each.iter().map(|at| at.0.clone()).try_fold(expect, Expect::each)?;
        expect = self.truncated.iter().map(|at| at.0.clone()).try_fold(expect, Expect::truncated)?;
        Ok(if self.gone == Some(true) { expect.gone() } else { expect })
    }

    fn file(&self, config: &Config, path: &Template) -> Result<File, TemplateError> {
        let mut roots = Texts::of(&self.root).iter().map(|root| config.resolve(root));
        let first = File::new(roots.next().unwrap_or_else(|| config.resolve(".")), path.clone())?;
        let mut file = roots.fold(first, File::or_under);
        file = self.content.iter().cloned().try_fold(file, File::content)?;
        file = self.sha256.iter().cloned().try_fold(file, File::sha256)?;
        file = self.includes.iter().cloned().try_fold(file, File::includes)?;
        Ok(match (self.gone, self.any_age) {
            (Some(true), _) => file.gone(),
            (_, Some(true)) => file.any_age(),
            _ => file,
        })
    }

    fn http(&self, url: &UrlTemplate) -> Built<Http> {
        let (written, in_variables) =
            (self.headers.clone().unwrap_or_default(), self.headers_env.clone().unwrap_or_default());
        let mut headers = endpoint::headers(&written, &in_variables)?;
        if let Some(name) = &self.bearer_token_env {
            headers.push(("authorization", format!("Bearer {}", variable("bearer_token_env", name)?)));
        }
        let mut http = Http::get(url.clone())?.expect(self.conditions()?);
        for (name, value) in headers {
            let header = name.parse().ok().zip(value.parse().ok());
            let (name, value) =
                header.ok_or(format!("the header {name:?} has a character that HTTP does not allow"))?;
            http = http.header(name, value);
        }
        if self.http.is_some() && http.needs_condition() {
            return Err(
                "searches by its query, which succeeds when it finds nothing too: give it `expect`".into()
            );
        }
        if http.would_expose_secrets() {
            return Err("headers, a token or a login would travel in the clear: use an https:// URL".into());
        }
        Ok(http)
    }
}
