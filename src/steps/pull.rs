//! Pulls each image that the lab's containers run, unless the engine has it.

use super::{Cx, Milestone, Outcome, Scope, Step};
use crate::{
    cluster::{
        apply::Action,
        vigil::{Finding, Vigil},
    },
    engine::Engine,
    error::{Context, Result},
    image::Image,
    plan::Plan,
    readiness::Verdict,
};
use bollard::models::ImageInspect;
use indicatif::HumanBytes;
use itertools::Itertools;
use std::sync::Mutex;

pub fn steps(plan: &Plan, steps: &mut Vec<Step>) {
    for image in plan.members.iter().map(|it| it.image.clone()).unique() {
        let (name, milestone) =
            (format!("pull {}", Image { digest: None, ..image.clone() }), Milestone::Pulled(image.clone()));
        steps.push(Step::new(Scope::Machine, name, move |cx| pull(cx, image.clone())).reaches(milestone));
    }
}

async fn pull(cx: Cx, image: Image) -> Result<Outcome> {
    // A container that exists needs no image, and may have come from a snapshot.
    let in_use = |it: &crate::plan::Member| {
        (it.purpose.cluster().is_some() || cx.mode == super::Mode::Resume) && cx.found.contains_key(&*it.container)
    };
    if cx.plan.members.iter().filter(|it| it.image == image).all(in_use) {
        return Ok(Outcome::default());
    }
    Ok(ensure(cx.engine()?, &image, &cx.vigil).await?.1)
}

pub async fn ensure(engine: &Engine, image: &Image, vigil: &Vigil) -> Result<(ImageInspect, Outcome)> {
    if let Some(present) = engine.image(image).await? {
        return Ok((present, Outcome::default()));
    }
    let wait = Mutex::new(vigil.wait());
    let show = |findings| wait.lock().expect("never poisoned").record(findings);
    let waiting =
        |text: String| show(vec![Finding::about(format!("pulling {}", image.repository), Verdict::Waiting(text))]);
    waiting("asking the registry".into());
    let pulled =
        engine.pull(image, |done, total| waiting(format!("{} of {}", HumanBytes(done), HumanBytes(total)))).await;
    show(Vec::new());
    pulled?;
    Ok((
        engine.image(image).await?.with_context(|| format!("the engine lost `{image}` after pulling it"))?,
        Outcome::did(Action::Created, format!("image {image}")),
    ))
}
