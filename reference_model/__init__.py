"""The reference implementation of VACNIC (Qu, Tuytelaars and Moens, NAACL 2024)."""
