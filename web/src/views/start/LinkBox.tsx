import { openLink } from "../../state/opening";

export function LinkBox() {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const input = (event.currentTarget as HTMLFormElement).elements[0] as HTMLInputElement;
    if (!input.value.trim()) return;
    openLink(input.value.trim());
    input.value = "";
  };
  return (
    <form class="link-box" onSubmit={submit}>
      <input
        type="text"
        aria-label="Hugging Face link or owner/repo"
        placeholder="Paste a Hugging Face link or owner/repo"
        spellcheck={false}
        autocapitalize="off"
      />
      <button type="submit">Open</button>
    </form>
  );
}
