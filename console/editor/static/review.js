// Asks for each long report until it is ready. The work goes on in the console even if this page is closed.

const PAUSE_MS = 1000;

async function follow(report) {
  const headers = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content };
  let request = [report.dataset.report, { method: "POST", headers }];
  do {
    const answer = await fetch(...request).catch(() => null);
    if (answer?.ok) {
      request = [answer.url];
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      report.replaceChildren(...page.body.childNodes);
    } else if (answer && answer.status < 500) {
      report.textContent = report.dataset.outdated;
    }
    await new Promise((wake) => setTimeout(wake, PAUSE_MS));
  } while (report.querySelector("progress"));
}

document.querySelectorAll("[data-report]").forEach(follow);
