import "./panels.css";
import { openLink, typedLink } from "../state/opening";

export function LinkBox() {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    if (typedLink.value.trim()) openLink(typedLink.value.trim());
  };
  return (
    <form class="link-box" onSubmit={submit}>
      <input
        type="text"
        aria-label="Hugging Face link or owner/repo"
        placeholder="Paste a Hugging Face link or owner/repo"
        spellcheck={false}
        autocapitalize="off"
        value={typedLink.value}
        onInput={(event) => (typedLink.value = event.currentTarget.value)}
      />
      <button type="submit">Open</button>
    </form>
  );
}
