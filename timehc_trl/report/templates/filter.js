const filters = document.getElementById("filters");
const cards = [...document.querySelectorAll("#cards .card")];

function applyFilters() {
  const chosen = [...filters.querySelectorAll("select")].filter((select) => select.value);
  const text = filters.querySelector("input").value.toLowerCase();
  for (const card of cards) {
    const fits = chosen.every((select) => card.dataset[select.name] === select.value);
    card.hidden = !fits || !card.textContent.toLowerCase().includes(text);
  }
  filters.querySelector("output").value = `${cards.filter((card) => !card.hidden).length} of ${cards.length}`;
}

if (filters) {
  filters.addEventListener("input", applyFilters);
  filters.hidden = false;
  applyFilters();
}
