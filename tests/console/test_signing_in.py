from playwright.async_api import expect


async def sign_in_with_wecom(console, new_page, choice):
    page = await new_page(console.url("default", "/"))
    await page.get_by_role("button", name="Sign in with WeCom").click()
    await page.get_by_role("link", name=choice).click()
    await page.wait_for_url(f"{console.base_url}/**")
    return page


async def test_a_listed_employee_signs_in_with_wecom_and_out_again(console, new_page):
    page = await sign_in_with_wecom(console, new_page, "viewer")
    assert page.url == console.url("default", "/")
    cookies = await page.context.cookies()

    await page.locator(".account summary").click()
    await page.get_by_role("button", name="Sign out", exact=True).click()
    await expect(page.get_by_role("status")).to_have_text("You have signed out.")
    await page.context.add_cookies(cookies)
    await page.goto(console.url("default", "/"))
    await expect(page.get_by_role("heading")).to_have_text("Sign in")


async def test_a_forged_request_changes_nothing(console, client):
    forged = await client.post(f"{console.base_url}/sign-out", headers={"X-CSRF-Token": ""})
    assert forged.status_code == 403
    assert (await client.get("/")).url.path.startswith("/w/")
