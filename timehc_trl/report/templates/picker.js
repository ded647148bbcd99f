for (const picker of document.querySelectorAll(".picker")) {
  const [run, step] = picker.querySelectorAll("select");
  const slider = picker.querySelector("input");
  const samples = () => [...picker.querySelectorAll(`template[data-run="${run.value}"]`)];

  function show(index) {
    step.selectedIndex = slider.value = index;
    picker.querySelector(".shown").replaceChildren(samples()[index].content.cloneNode(true));
  }

  function listSteps() {
    step.replaceChildren(...samples().map((sample) => new Option(sample.dataset.label)));
    slider.max = step.length - 1;
    show(step.length - 1);
  }

  run.addEventListener("input", listSteps);
  step.addEventListener("input", () => show(step.selectedIndex));
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  listSteps();
}
