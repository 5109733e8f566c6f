"""The built site on a host that redirects, in a frame, without a network, and across a new release."""

import shutil

from playwright.sync_api import expect

from sitebuild.site import name_release
from tests.support.hosts import Host
from tests.support.reference import gguf_values

NEXT_WAITS = """async () => {
  const registration = await navigator.serviceWorker.ready;
  while (!registration.waiting) await new Promise(done => setTimeout(done, 50));
}"""
MAY_EVALUATE = "new Promise(done => setTimeout(() => { try { done(eval('true')) } catch { done(false) } }))"
RELEASES_IN_USE = r"""() => [...new Set(
  performance.getEntriesByType("resource").flatMap(({name}) => name.match(/release-\w+/) ?? [])
)]"""
FRAME = """<!doctype html><script>addEventListener("message", ({data}) => window.told = data)</script>
<iframe src="%s" style="width: 1400px; height: 860px"
  sandbox="allow-scripts allow-same-origin allow-forms allow-downloads allow-popups"></iframe>"""


def next_release(site, folder):
    """The same site with one file changed."""
    (old,) = site.glob("release-*")
    shutil.copytree(old, folder / "new")
    (folder / "new" / "index.html").write_text((site / "index.html").read_text().replace(old.name, "RELEASE"))
    (folder / "new" / "offline.js").write_text((site / "offline.js").read_text().partition("\n")[2])
    with (folder / "new" / "app.js").open("a") as script:
        script.write("window.isNext = true;")
    name_release(folder, folder / "new")
    return next(folder.glob("release-*")).name


def test_after_one_visit_every_view_works_offline_until_a_new_release_replaces_it(new_app, site, tiny, hub, tmp_path):
    with Host(site) as host:
        app = new_app(service_workers="allow")
        app.url, blocked = host.url, []
        app.page.on("console", lambda message: "Content Security Policy" in message.text and blocked.append(message))
        app.visit().page.wait_for_function("() => navigator.serviceWorker.controller")

        host.is_down = True
        app.page.reload()
        app.open(shutil.copy(tiny, tmp_path / "other.gguf"), tiny).show("output.weight")
        row, col, value, _ = app.hover()
        assert value == gguf_values(tiny, "output.weight")[row, col]
        for place, text in {
            "explore": "Tiny Llama",
            "tokenizer&pane=chat": "<|im_start|>assistant",
            "graph": "token_embd",
            "compare&pane=values": "Identical: 21 pairs",
            "checks": "Nothing is wrong",
            "run": "llama serve",
        }.items():
            app.go(f"view={place}")
            app.expect_text(text)
        assert app.page.evaluate("[...document.fonts].every(font => font.status === 'loaded')")

        hub.add("o/r", tiny)
        answers = []
        app.page.context.on("response", answers.append)
        app.settings(hub=hub.url).open_link("o/r")
        reads = [answer for answer in answers if "tiny.gguf" in answer.url]
        assert reads and not any(answer.from_service_worker for answer in reads)
        assert blocked == []
        assert not app.page.workers[0].evaluate(MAY_EVALUATE)  # so the policy binds the workers too

        new = next_release(site, tmp_path / "next")
        host.site, host.is_down = tmp_path / "next", False
        app.visit("?again").until("engine-ready")
        assert (app.page.evaluate("window.isNext"), app.page.evaluate(RELEASES_IN_USE)) == (True, [new])
        app.page.evaluate(NEXT_WAITS)
        app.page.goto("about:blank")
        app.page.wait_for_timeout(1000)  # the browser hands over once the last page has gone
        host.is_down = True
        app.visit().until("engine-ready")
        assert app.page.evaluate("window.isNext")
        assert [name.split()[-1] for name in app.page.evaluate("caches.keys()")] == [new]


def test_it_runs_in_a_frame_of_another_origin_and_tells_the_hub_its_hash(new_app, site, tiny):
    with Host(site) as host:
        page = new_app().page
        page.context.grant_permissions(["local-network-access"])
        page.route(
            "https://huggingface.co/", lambda route: route.fulfill(content_type="text/html", body=FRAME % host.url)
        )
        page.goto("https://huggingface.co/")
        frame = page.frame_locator("iframe")
        frame.get_by_role("button", name="Built-in sample").click()
        frame.get_by_role("tab", name="Explore").click()
        page.wait_for_function("() => window.told?.hash === '#model=./sample.gguf&view=explore'")
        frame.locator("input[type=file]").set_input_files(tiny)
        expect(frame.get_by_role("heading", name="Tiny Llama")).to_be_visible()
        assert page.evaluate("told") == {"hash": ""}


def test_opened_from_disk_it_says_how_to_start_it(new_app, site):
    page = new_app().page
    page.goto((site / "index.html").as_uri())
    expect(page.get_by_text("must come from a web server")).to_be_visible()
    expect(page.get_by_text("ggufscope serve")).to_be_visible()


def test_the_sample_opens_on_a_host_that_compresses_ranges_and_an_expired_token_is_named(new_app, site, hub, tiny):
    with Host(site) as host:
        app = new_app()
        app.url = host.url
        app.visit().until("model-open", app.button("Built-in sample").click)
        row, col, value, _ = app.show("blk.1.ffn_down.weight").hover()
        assert value == gguf_values(site / "sample.gguf", "blk.1.ffn_down.weight")[row, col]

        hub.add("o/r", tiny)
        app.settings(hub=hub.url, token="hf_expired").open_link("o/r")
        app.expect_text("Your access token has expired or been revoked")
