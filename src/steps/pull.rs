//! Pulls each image that the lab's containers run, unless the engine has it.

use super::{Cx, Milestone, Outcome, Scope, Step};
use crate::{
    cluster::{
        apply::Action,
        vigil::{Finding, Vigil},
    },
    engine::Engine,
    error::{Context, Error, Result},
    image::Image,
    plan::Plan,
    readiness::Verdict,
    supply::{self, Supply},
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
    Ok(ensure(cx.engine()?, &image, &cx.plan.lab.supply, &cx.vigil).await?.1)
}

/// The image, pulled if the engine lacks it, and held to the lock file's digest.
pub async fn ensure(engine: &Engine, image: &Image, supply: &Supply, vigil: &Vigil) -> Result<(ImageInspect, Outcome)> {
    let locked = supply.lock.as_ref().map(|it| it.image(image)).transpose()?.flatten();
    let (present, outcome) = match engine.image(image).await? {
        Some(present) => (present, Outcome::default()),
        None if supply.offline => return Err(supply::unavailable(image)),
        None => {
            let exact = Image { digest: locked.cloned().or(image.digest.clone()), ..image.clone() };
            download(engine, &exact, vigil).await?;
            if exact != *image {
                engine.tag(&exact, image).await?;
            }
            let pulled =
                engine.image(image).await?.with_context(|| format!("the engine lost `{image}` after pulling it"))?;
            (pulled, Outcome::did(Action::Created, format!("image {image}")))
        }
    };
    let known = present.repo_digests.iter().flatten().filter_map(|it| it.parse::<Image>().ok());
    let own = known.filter(|it| Image { tag: image.tag.clone(), ..it.clone() }.full_name() == image.full_name());
    let digests = image.digest.clone().into_iter().chain(own.filter_map(|it| it.digest)).collect_vec();
    if let Some(locked) = locked.filter(|it| !digests.contains(it)) {
        // The tag may be on something that the user built.
        return Err(Error::failed(format!("the engine's `{image}` is not the lock file's, {locked}"))
            .hint(format!("`docker rmi {image}` lets the locked one be pulled, and `kindlab lock` takes this one")));
    }
    let mut digest = digests.into_iter().next();
    // Docker's containerd store gives a digest to what was built here too.
    if supply.gathered.is_some() && present.descriptor.is_some() && image.digest.is_none() && outcome.changes.is_empty()
    {
        let exact = Image { tag: None, digest: digest.clone(), ..image.clone() };
        digest = if engine.is_published(&exact).await? { digest } else { None };
    }
    supply.gather(|all| drop(all.images.insert(image.clone(), digest)));
    Ok((present, outcome))
}

async fn download(engine: &Engine, image: &Image, vigil: &Vigil) -> Result<()> {
    let wait = Mutex::new(vigil.wait());
    let show = |findings| wait.lock().expect("never poisoned").record(findings);
    let waiting =
        |text: String| show(vec![Finding::about(format!("pulling {}", image.repository), Verdict::Waiting(text))]);
    waiting("asking the registry".into());
    let pulled =
        engine.pull(image, |done, total| waiting(format!("{} of {}", HumanBytes(done), HumanBytes(total)))).await;
    show(Vec::new());
    pulled
}
